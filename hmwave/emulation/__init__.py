"""Emulators: they predict the simulator's outputs, and judge nothing."""
