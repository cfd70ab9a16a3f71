"""The YAML config: its schema, and reading it with every error placed on a line."""
