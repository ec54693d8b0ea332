"""Reading a table as people have it. `read_table` is the way in."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from ..model.preparation import category, tidy
from . import layout, numerals
from .rows import Row, read_rows
from .wording import count

_FIRST_ROWS = 100
_CELLS_AT_ONCE = 10_000
_CELLS_FOR_THE_MARK = 20_000


@dataclass(frozen=True, eq=False)
class Table:
    """Cells as they were written. Whether a column is numbers or text is for its user to say."""

    names: tuple[str, ...]
    named: bool  # False if the file has no header
    cells: np.ndarray
    lines: np.ndarray  # each row's line in the file
    form: str  # for the user: how the file was read
    notes: tuple[str, ...]  # for the user: what was passed over
    decimal: str | None  # as the user gave it
    evident_decimal: str | None  # as the first cells show it
    usual_decimal: str | None

    def take(self, rows: np.ndarray) -> "Table":
        """The rows that a mask marks."""
        return self if rows.all() else replace(self, cells=self.cells[rows], lines=self.lines[rows])

    def empty_rows(self) -> np.ndarray:
        empty = np.ones(len(self.cells), bool)
        for column in self.cells.T:
            empty[empty] = np.strings.strip(column[empty]) == ""
        return empty

    def texts(self, column: int) -> np.ndarray:
        """A column as text, with "" for missing cells."""
        cells = self.cells[:, column].tolist()
        tidied = {cell: category(cell) for cell in set(cells)}
        return np.array([tidied[cell] for cell in cells], object)

    def numbers(self, column: int) -> np.ndarray:
        """A column that must be numbers, with NaN for missing cells."""
        return self._without_words(column, *self._parse(column))

    def values(self, column: int) -> np.ndarray:
        """A column as `numbers` or as `texts`, whichever it is."""
        if sum(map(numerals.is_word, set(self.cells[:_FIRST_ROWS, column]))) > _FIRST_ROWS // 2:
            return self.texts(column)  # without trying a million names as numbers
        values, words = self._parse(column)
        if words.any() and not _are_strays(self.cells[words, column], values[~np.isnan(values)]):
            return self.texts(column)
        return self._without_words(column, values, words)

    def refuse(self, column: int, rows: np.ndarray, reason: str) -> None:
        """Raise an error about the first of the marked cells, if there is one."""
        if rows.any():
            row = rows.argmax()
            raise ValueError(
                f"line {self.lines[row]} has {self.cells[row, column]!r} in column "
                f"{self.names[column]!r}, {reason}"
            )

    def _without_words(self, column: int, values: np.ndarray, words: np.ndarray) -> np.ndarray:
        self.refuse(column, words, "where a number belongs; correct it, or empty the cell")
        self.refuse(column, np.isinf(values), "which is not finite; correct it, or empty the cell")
        return values

    def _parse(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        cells, mark = self.cells[:, column].tolist(), self.decimal or self.evident_decimal or "."
        values, words = numerals.numbers(cells, mark)
        if self.decimal or (self.evident_decimal and not words.any()):
            return values, words
        doubtful = set(numerals.OTHER_MARK) - {self.usual_decimal if mark == "." else None}
        joined = "".join(cells)
        if not any(each in joined for each in doubtful):
            return values, words
        other_values, other_words = numerals.numbers(cells, numerals.OTHER_MARK[mark])
        if not words.any() and not other_words.any():
            self.refuse(
                column,
                (values != other_values) & ~np.isnan(values),
                "whose mark may set off thousands or decimals; pass --decimal . or --decimal ,",
            )
        return (other_values, other_words) if other_words.sum() < words.sum() else (values, words)


def _are_strays(words: np.ndarray, numbers: np.ndarray) -> bool:
    """Whether words are slips among measurements, rather than categories such as 2, 4 and more."""
    rare = len(words) <= max(len(numbers) // 20, len(numbers) > 2)
    return rare or (len(set(words.tolist())) <= 3 and len(np.unique(numbers)) > 10)


def default_name(column: int) -> str:
    return f"column{column + 1}"


def read_table(
    path: Path,
    sep: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    expected: Collection[str] = (),
) -> Table:
    """Read delimited text or a workbook. A first row with the `expected` names is a header."""
    try:
        return _read(Path(path), sep, decimal, header, expected)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _read(
    path: Path, sep: str | None, decimal: str | None, header: bool | None, expected: Collection[str]
) -> Table:
    source = read_rows(path, sep, decimal)
    titles, width, rows = _find_table(source.rows)
    cells, lines, n_blank = _gather(rows, width)
    if header is None:
        header = _has_header(cells, lines[0], titles, expected)
    names = _names(cells[0].tolist() if header else [""] * width)
    if header:
        cells, lines = cells[1:], lines[1:]
    if not len(cells):
        raise ValueError("it has a header but no rows; if that line is data, pass --no-header")
    notes = [f"Skipped line {line}, above the table: {_excerpt(row)}" for line, row in titles]
    notes += [f"Skipped {count(n_blank, 'blank line')}"] * bool(n_blank)
    evident = numerals.evident_mark(set(cells.ravel()[:_CELLS_FOR_THE_MARK].tolist()))
    form = source.form + ", decimal commas" * ((decimal or evident) == ",")
    form += ", no header" * (not header)
    return Table(
        names, header, cells, lines, form, tuple(notes), decimal, evident, source.usual_decimal
    )


def _find_table(rows: Iterator[Row]) -> tuple[list[Row], int, Iterable[Row]]:
    """The titles, the table's width, and its rows."""
    head, filled = list[Row](), list[Row]()
    for row in rows:
        head.append(row)
        if layout.n_filled(row[1]):
            filled.append(row)
        if len(filled) == _FIRST_ROWS:
            break
    if not filled:
        raise ValueError("it is empty")
    width = layout.usual_width(filled)
    start = layout.first_of_table(filled, width)
    line, first = filled[start]
    rest = islice(head, head.index(filled[start]) + 1, None)
    return filled[:start], width, chain([(line, first + [""] * (width - len(first)))], rest, rows)


def _gather(rows: Iterable[Row], width: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The cells, each row's line, and the number of blank lines between rows."""
    lines, blanks = [], []

    def regular() -> Iterator[list[str]]:
        for line, cells in rows:
            if len(cells) != width and not layout.n_filled(cells):
                blanks.append(line)
                continue
            if len(cells) != width:
                cells = _trimmed((line, cells), width)
            if width == 1:  # here a blank line between rows is an empty cell
                lines.extend(blanks)
                yield [""] * len(blanks)
                blanks.clear()
            lines.append(line)
            yield cells

    cells = _packed(chain.from_iterable(regular())).reshape(-1, width)
    return cells, np.array(lines), sum(line < lines[-1] for line in blanks)


def _packed(cells: Iterator[str]) -> np.ndarray:
    """A quarter of the memory of Python's strings. `np.fromiter` corrupts arrays of this type."""
    batches = iter(lambda: list(islice(cells, _CELLS_AT_ONCE)), [])
    return np.concatenate([np.array(batch, np.dtypes.StringDType()) for batch in batches])


def _trimmed(row: Row, width: int) -> list[str]:
    cells = row[1]
    if len(cells) < width or layout.n_filled(cells[width:]):
        raise _ragged(row, width)
    return cells[:width]


def _ragged(row: Row, width: int) -> ValueError:
    line, cells = row
    return ValueError(
        f"line {line} ({_excerpt(cells)}) has {count(len(cells), 'cell')} where most have {width}; "
        "correct it, or pass --sep"
    )


def _has_header(cells: np.ndarray, line: int, titles: list[Row], expected: Collection[str]) -> bool:
    if expected and set(expected) <= set(map(tidy, cells[0])):
        return True
    header = layout.is_header(cells[0], cells[1:])
    if header is None:
        raise ValueError(
            f"cannot tell whether line {line} ({_excerpt(cells[0])}) is names or data; "
            "pass --header or --no-header"
        )
    # Above data, what seems a title may be a header that does not fit, or a damaged row.
    if not header and titles and not titles[-1][1][0].startswith(("#", "sep=")):
        raise ValueError(
            f"line {titles[-1][0]} ({_excerpt(titles[-1][1])}) does not fill the "
            f"{cells.shape[1]} columns below it; correct it, pass --sep, or pass --no-header if it "
            "is a title"
        )
    return header


def _names(header: list[str]) -> tuple[str, ...]:
    names = tuple(tidy(name) or default_name(k) for k, name in enumerate(header))
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        first, second, *_ = (k for k, each in enumerate(names, 1) if each == name)
        raise ValueError(
            f"columns {first} and {second} are both named {name!r}; rename one, or pass "
            "--no-header if that line is data"
        )
    return names


def _excerpt(cells: Iterable[str]) -> str:
    text = " ".join(cell for cell in cells if cell)
    return repr(text if len(text) <= 50 else text[:47] + "...")
