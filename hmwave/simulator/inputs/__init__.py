"""Getting parameters into a run, and what on disk makes up the simulator."""
