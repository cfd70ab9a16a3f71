"""What a finished run gave, and keeping that safe until the run file has it."""
