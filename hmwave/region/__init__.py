"""The NROY region: its membership test, and uniform samples of it."""
