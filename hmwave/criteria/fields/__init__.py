"""Series, fields and other large sets of outputs, emulated and judged together."""
