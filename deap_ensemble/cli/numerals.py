"""Numbers as people write them."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from ..model.preparation import MISSING_NUMBER

OTHER_MARK = {".": ",", ",": "."}
_GROUPING = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_CURRENCY = re.compile(r"\s*[$€£¥]\s*")
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(\d+|[1-9]\d{{0,2}}([{other}{_GROUPING}]\d{{3}})+|(?=[{mark}]\d))([{mark}]\d*)?"
        r"(e[-+]?\d+)?|[-+]?inf(inity)?",
        re.IGNORECASE,
    )
    for mark, other in OTHER_MARK.items()
}
_AS_PYTHON = {
    mark: str.maketrans(mark, ".", other + _GROUPING) for mark, other in OTHER_MARK.items()
}


def number(cell: str, mark: str) -> float | None:
    """With this decimal mark, a cell's value; NaN if it is missing, and None if it is text."""
    if (cell := cell.strip()) in MISSING_NUMBER:
        return math.nan
    bare = _CURRENCY.sub("", cell, count=1).replace("\N{MINUS SIGN}", "-").removesuffix("%").strip()
    if not _NUMBER[mark].fullmatch(bare):
        return None
    return float(bare.translate(_AS_PYTHON[mark])) / (100 if cell.endswith("%") else 1)


def is_word(cell: str) -> bool:
    return all(number(cell, mark) is None for mark in OTHER_MARK)


def is_number(cell: str) -> bool:
    return cell.strip() not in MISSING_NUMBER and not is_word(cell)


def evident_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark, if some numbers can have only that one, and none only the other."""
    marks = {
        mark
        for cell in cells
        for mark, other in OTHER_MARK.items()
        if mark in cell and number(cell, mark) is not None and number(cell, other) is None
    }
    return marks.pop() if len(marks) == 1 else None


def contains(cells: np.ndarray, character: str) -> np.ndarray:
    return np.strings.find(cells, character) >= 0


def numbers(cells: np.ndarray, mark: str) -> tuple[np.ndarray, np.ndarray]:
    """A column's values, which are NaN for missing cells and words; and where the words are."""
    with suppress(ValueError):
        return _plain_numbers(cells, mark), np.zeros(len(cells), bool)
    items = cells.tolist()
    known = {cell: number(cell, mark) for cell in set(items)}
    values = np.array([known[cell] for cell in items], object)
    return values.astype(float), np.equal(values, np.array(None))


def _plain_numbers(cells: np.ndarray, mark: str) -> np.ndarray:
    """The quick way, for cells that need no more than `float`."""
    if contains(cells, "_").any() or (mark == "," and contains(cells, ".").any()):
        raise ValueError("float would misread these")
    cells = cells if mark == "." else np.strings.replace(cells, ",", ".")
    with suppress(ValueError):
        return cells.astype(float)
    items = (math.nan if cell in MISSING_NUMBER else float(cell) for cell in cells.tolist())
    return np.fromiter(items, float, len(cells))
