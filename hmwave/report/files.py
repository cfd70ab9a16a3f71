"""Writing a report: the page, the figures and the numbers."""

import io
import json
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from hmwave import __version__
from hmwave.report.content import Plot, Report
from hmwave.report.style import styled
from hmwave.store import replace_file

SCREEN_DPI, PRINT_DPI = 170, 300
# Without dates, the same study gives the same bytes.
UNDATED: dict[str, dict[str, None]] = {
    "svg": dict.fromkeys(("Date", "Creator", "Format", "Type")),
    "pdf": {"CreationDate": None},
    "png": {},
}


def _image(plot: Plot, form: str, dpi: int) -> bytes:
    buffer = io.BytesIO()
    with styled({"svg.hashsalt": plot.name}):
        plot.figure.savefig(buffer, format=form, dpi=dpi, metadata=UNDATED[form])
    return buffer.getvalue()


def _inline(plot: Plot) -> Markup:
    """Matplotlib has escaped the text. Its groups' ids would repeat from figure to figure."""
    svg = _image(plot, "svg", SCREEN_DPI).decode()
    svg = re.sub(r'<g id="[\w.]+"', "<g", svg[svg.index("<svg") :])
    return Markup(re.sub(r">\s+<", "><", svg))


def write_page(report: Report, path: Path) -> None:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    page = templates.get_template("page.html").render(report=report, svg=_inline)
    replace_file(path, page.lstrip().encode("utf-8", "replace"))


def write_figures(report: Report, folder: Path, forms: Iterable[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for form in forms:
        for plot in report.plots:
            replace_file(folder / f"{plot.name}.{form}", _image(plot, form, PRINT_DPI))


def _plain(value: Any) -> Any:
    """As strict JSON holds it: null stands for a number that is missing or infinite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_numbers(report: Report, path: Path) -> None:
    numbers = {"hmwave": __version__} | {s.name: _plain(s.numbers) for s in report.sections}
    replace_file(path, json.dumps(numbers, allow_nan=False).encode() + b"\n")
