"""What a run file records, as plain arrays and JSON. Nothing here knows a config or a fit."""
