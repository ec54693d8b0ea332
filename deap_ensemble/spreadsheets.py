"""Writing CSV in which users' text stays text."""

import csv
import re
from collections.abc import Iterable
from typing import IO, Any

_FORMULA = re.compile(r"=|[-+@](?![\d.,]*%?$)")


def write(file: IO[str], rows: Iterable[Iterable[Any]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(map(_inert, row) for row in rows)


def _inert(cell: Any) -> Any:
    """A spreadsheet would run some text as a formula, even in quotes, but not after a `'`."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
