"""A file as rows of text."""

import bz2
import csv
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ..ensemble import capacity
from .numerals import is_number
from .wording import quoted

Row = tuple[int, list[str]]  # a line's number, and its cells
_WORKBOOKS = {".xls", ".xlsx", ".xlsm", ".xlsb", ".ods"}
_UNPACKERS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 200, 30_000
_BYTES_FOR_A_BYTE = 10  # of memory, to read a file and make numbers of it


class Source(NamedTuple):
    rows: Iterator[Row]
    form: str  # for the user: how the rows were found
    usual_decimal: str | None  # the mark that such a file has unless its cells say otherwise


def read_rows(path: Path, sep: str | None, decimal: str | None) -> Source:
    _require_room(path.stat().st_size)
    if path.suffix.lower() in _WORKBOOKS:
        return _read_workbook(path, decimal or ".")
    content, encoding = _as_utf8(path)
    sep = sep or _sniff(content)
    form = f"separated by {_SEPARATORS.get(sep, repr(sep))}"
    form += f", {encoding}" * (encoding != "utf-8")
    return Source(_split(_lines(content), sep), form, None if sep == ";" else ".")


def _require_room(n_bytes: int) -> None:
    if n_bytes > (most := capacity.limit() // _BYTES_FOR_A_BYTE):
        raise ValueError(
            f"it holds {n_bytes / 1e9:.1f} GB, and this machine's memory is enough for "
            f"{most / 1e9:.1f}; split it into several files, or take a sample of its rows"
        )


def _as_utf8(path: Path) -> tuple[bytes, str | None]:
    from bs4 import UnicodeDammit

    content = path.read_bytes()
    try:
        content = _UNPACKERS.get(path.suffix.lower(), bytes)(content)
    except (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"cannot unpack it: {error}") from None
    _require_room(len(content))
    if not content:
        return content, None
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    if decoded.unicode_markup is None or "\0" in decoded.unicode_markup:
        raise ValueError(
            "it is not text; a workbook or a compressed file needs its usual ending, such as "
            ".xlsx or .gz"
        )
    return decoded.unicode_markup.encode(), decoded.original_encoding


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8")


def _sniff(content: bytes) -> str:
    from clevercsv import Detector

    lines = list(islice(filter(str.strip, _lines(content)), _SNIFFED_LINES))
    while len(lines) > 5 and sum(map(len, lines)) > _SNIFFED_CHARACTERS:
        del lines[len(lines) * 3 // 4 :]
    if not (sample := "".join(lines)):
        return ","
    sample += '"' * (sample.count('"') % 2)  # it may end within a quoted cell
    dialect = Detector().detect(sample, _candidates(lines), method="consistency")
    if dialect is None:
        raise ValueError("cannot tell what separates its cells; pass --sep")
    return dialect.delimiter or ","


def _candidates(lines: list[str]) -> list[str]:
    """Spaces also part words, so they compete with a common separator only between numbers."""
    others = [sep for sep in _SEPARATORS if sep != " "]
    common = any(3 * sum(sep in line for line in lines) > len(lines) for sep in others)
    pieces = "".join(lines).split()
    return others if common and 2 * sum(map(is_number, pieces)) <= len(pieces) else [*others, " "]


def _split(lines: Iterable[str], sep: str) -> Iterator[Row]:
    if sep == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader, line = csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {line} has a stray or unclosed quote ({error}); correct it, or pass --sep"
        ) from None


def _read_workbook(path: Path, decimal: str) -> Source:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
        every = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
    except CalamineError as error:
        raise ValueError(f"cannot open it as a workbook: {error}") from None
    if not (sheets := [sheet for sheet in every if sheet.height]):
        raise ValueError("its sheets are empty")
    sheet = max(sheets, key=lambda each: min(each.width, each.height) > 1)  # not a cover note
    others = [each.name for each in sheets if each is not sheet]
    form = f"sheet {sheet.name!r}" + f", but not {quoted(others)}" * bool(others)
    rows = ([_text(cell, decimal) for cell in row] for row in sheet.to_python())
    return Source(enumerate(rows, (sheet.start or (0, 0))[0] + 1), form, decimal)


def _text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return str(cell)
