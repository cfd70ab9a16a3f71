"""Simulators that do not repeat, and criteria on one summary of the fit."""
