"""Making runs through a batch scheduler."""
