"""What is emulated, and how a point is judged."""
