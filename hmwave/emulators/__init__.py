"""Gaussian processes that stand in for the simulator."""
