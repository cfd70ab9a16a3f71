"""Tables of text, as people and programs save them. Every command imports this: no pandas."""

from hmwave.tables.layout import parse_table, read_table
from hmwave.tables.table import Table, instead, to_number
from hmwave.tables.write import write_table

__all__ = ["Table", "instead", "parse_table", "read_table", "to_number", "write_table"]
