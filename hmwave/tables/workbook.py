"""A workbook's sheet as the text of a table, with a line for each of its rows."""

import csv
import io
import warnings
from collections.abc import Collection
from contextlib import closing
from datetime import datetime, time
from pathlib import Path
from typing import Any

from hmwave.errors import InputError, listing, suggestion
from hmwave.tables.cells import is_figure
from hmwave.tables.text import Text

SUFFIXES = (".xlsx", ".xlsm")
MOST_CELLS = 20_000_000


def sheet_text(path: Path, label: str, sheet: str | None, wanted: Collection[str]) -> Text:
    """With no `sheet`, it is the one that has the wanted names, or else the one with numbers."""
    sheets = _sheets(path, label, sheet)

    def merit(name: str) -> tuple[int, bool]:
        head = sheets[name][:100]
        tabular = sum(any(map(is_figure, row)) for row in head) > 0
        return len({cell.strip() for row in head for cell in row}.intersection(wanted)), tabular

    best = max(map(merit, sheets))
    names = [name for name in sheets if merit(name) == best]
    if len(names) > 1 and best[1]:
        raise InputError(f"{label}: the sheets {listing(names)} all fit; choose one with 'sheet'")
    rows, text = sheets[names[0]], io.StringIO()
    width = max(map(len, rows), default=0)
    csv.writer(text, lineterminator="\n").writerows(row + [""] * (width - len(row)) for row in rows)
    return Text(label if len(sheets) == 1 else f"{label}[{names[0]}]", [text.getvalue()].copy)


def _sheets(path: Path, label: str, only: str | None) -> dict[str, list[list[str]]]:
    import openpyxl

    sheets: dict[str, list[list[str]]] = {}
    room = MOST_CELLS
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                titles = [sheet.title for sheet in book.worksheets]
                if only is not None and only not in titles:
                    raise InputError(f"{label}: no sheet '{only}'; {suggestion(only, titles)}")
                for title in titles if only is None else [only]:
                    book[title].reset_dimensions()  # some programs write them wrongly
                    for row in book[title].iter_rows(values_only=True):
                        sheets.setdefault(title, []).append(list(map(_text, row)))
                        if (room := room - len(row) - 1) < 0:
                            raise InputError(f"{label}: a workbook may have {MOST_CELLS:,} cells")
        except InputError:
            raise
        except Exception as error:  # zipfile, the XML parser and openpyxl each have their own
            raise InputError(f"{label}: not a whole .xlsx workbook: {error}") from None
    return sheets or {"": []}


def _text(value: Any) -> str:
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else " ".join(str(value).splitlines())
