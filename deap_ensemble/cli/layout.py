"""Where a table begins among a file's rows, and whether it begins with names."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..model.preparation import category
from .numerals import is_number, is_word, number
from .rows import Row

_ROWS_TO_COMPARE = 30


def n_filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def usual_width(rows: Sequence[Row]) -> int:
    """The number of cells that most rows have. Titles are narrow, so a tie goes to the wider."""
    counts = Counter(len(cells) for _, cells in rows)
    return max(counts, key=lambda width: (counts[width], width))


def first_of_table(rows: Sequence[Row], width: int) -> int:
    """The place of the first row that is no title. A title is out of shape, or a few words."""
    regular = [cells for _, cells in rows if len(cells) == width]
    fullest = max(map(n_filled, regular))
    reach = max(k for cells in regular for k, cell in enumerate(cells, 1) if cell.strip())
    for place, (_, cells) in enumerate(rows):
        in_shape = len(cells) >= reach and not n_filled(cells[width:])
        if in_shape and (2 * n_filled(cells) > fullest or any(map(is_number, cells))):
            return place
    raise AssertionError("the fullest row is no title")


def is_header(first: np.ndarray, rest: np.ndarray) -> bool | None:
    """Whether a row names the columns below it; None if that stays open."""
    words = [k for k, cell in enumerate(first) if is_word(cell)]
    has_numbers = any(map(is_number, first))
    like_years = _evenly_spaced(first) and not all(map(_evenly_spaced, rest[:3]))
    if any(_mostly_numbers(rest[:_ROWS_TO_COMPARE, k]) for k in words):
        return True if like_years or not has_numbers else None  # or data with a stray word
    below = {k: Counter(map(category, rest[:, k].tolist())) for k in words}
    recurring = [k for k in words if category(first[k]) in below[k]]
    if not has_numbers:
        return 2 * len(recurring) <= len(words) > 0
    stands_out = any(5 * len(below[k]) <= len(rest) for k in words) and not recurring
    return None if stands_out or like_years else False


def _mostly_numbers(cells: np.ndarray) -> bool:
    return sum(map(is_number, cells)) > sum(map(is_word, cells))


def _evenly_spaced(cells: np.ndarray) -> bool:
    steps = np.diff(np.array([number(cell, ".") for cell in cells if is_number(cell)], float))
    return bool(len(steps) >= 2 and steps[0] > 0 and (steps == steps[0]).all())
