"""Running the user's simulator. `simulation.Simulation` is the way in."""
