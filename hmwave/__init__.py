"""Bayesian history matching for slow simulators."""

__version__ = "0.1.0"
