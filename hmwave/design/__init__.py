"""Choosing where to run the simulator."""
