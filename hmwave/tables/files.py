"""From a file to its table."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from hmwave.errors import InputError, listing
from hmwave.tables import workbook
from hmwave.tables.body import Body
from hmwave.tables.layout import Shape, find_layout
from hmwave.tables.table import Table
from hmwave.tables.text import Choice, Text, chosen

MAX_BYTES = 2**30


def read_table(path: Path, wanted: Collection[str] = (), sheet: str | None = None) -> Table:
    """The table in a text file or a workbook. `wanted` names tell its header from titles."""
    with explained(str(path)):
        return table_in(*opened(path, str(path), Shape(wanted), sheet))


def parse_table(lines: Sequence[str], source: str, columns: Sequence[str] | None = None) -> Table:
    """The table in `lines`. `columns` stands in for a header."""
    return table_in(Text(source, ["".join(lines)].copy), Shape(columns=columns))


@contextmanager
def explained(label: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{label}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{label}: not UTF-8 text; save it as 'CSV UTF-8'") from None


def opened(
    path: Path, label: str, shape: Shape, sheet: str | None = None, errors: str = "strict"
) -> tuple[Text, Shape]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{label}: tables over {MAX_BYTES >> 30} GB are not read; split it")
    if path.suffix.lower() in workbook.SUFFIXES:
        return workbook.sheet_text(path, label, sheet, shape.wanted), shape._replace(delimiter=",")
    if path.suffix.lower() in (".xls", ".ods"):
        raise InputError(f"{label}: this kind of workbook is not read; save it as .xlsx")
    return Text.of_file(path, label, errors), shape


def table_in(text: Text, shape: Shape, skip: Sequence[str] = (), block: Choice = None) -> Table:
    """A header that comes again only heads a new page, unless other text comes before it."""
    layout = find_layout(text, shape)
    body = Body(text, layout, skip).read()
    if block or body.interrupted:
        starts = [layout.header or layout.body, *body.repeats]
        repeated = f"{text.label}: the table's header is on the line(s) {listing(starts)}"
        parts = chosen(list(pairwise([*starts, text.stop])), block, repeated)
        if len(parts) < len(starts):
            body = Body(text.between(*parts[0]), layout, skip).read()
    return Table(text.label, layout.names, body.stretches, (), layout.delimiter, layout.aliases)
