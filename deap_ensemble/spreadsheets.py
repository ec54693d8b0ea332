"""Writing CSV in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

_FORMULA = re.compile(r"=|[-+@](?![\d.,]*%?$)")


def text(rows: Iterable[Iterable[Any]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return buffer.getvalue()


def _inert(cell: Any) -> Any:
    """A spreadsheet would run some text as a formula, even in quotes, but not after a `'`."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
