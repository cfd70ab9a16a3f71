"""Files and returned values of every format, seen as named variables along named axes."""
