"""Tables of text, as people and programs save them. Every command imports this: no pandas."""

from hmwave.tables.layout import parse_table, read_table
from hmwave.tables.table import Table, to_number
from hmwave.tables.write import write_table

__all__ = ["Table", "parse_table", "read_table", "to_number", "write_table"]
