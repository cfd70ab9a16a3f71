"""The report: sections of words, tables and figures, and the files that they are written to."""
