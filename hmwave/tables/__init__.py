"""Tables, as people and programs save them. pandas is imported only for a long one."""

from hmwave.tables.cells import instead, to_number
from hmwave.tables.files import parse_table, read_table
from hmwave.tables.table import Table
from hmwave.tables.write import write_table

__all__ = ["Table", "instead", "parse_table", "read_table", "to_number", "write_table"]
