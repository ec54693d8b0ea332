"""Files of plain data: a zip archive of one JSON document and the arrays that it refers to."""

import json
import os
import uuid
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

FilePath = str | os.PathLike[str]
_MOST_BYTES = 2**33


def write(path: FilePath, kind: str, version: int, content: dict[str, Any]) -> None:
    """Write the whole file, or leave what was there."""
    arrays: list[np.ndarray] = []
    header = {"format": f"deap_ensemble {kind}", "version": version}
    document = json.dumps(header | _pack(content, arrays))
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with draft.open("xb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.writestr("content.json", document)
                for number, array in enumerate(arrays):
                    with archive.open(f"{number}.npy", "w", force_zip64=True) as entry:
                        np.save(entry, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: FilePath, kind: str, newest_version: int) -> dict[str, Any]:
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > _MOST_BYTES:
                    raise ValueError(f"it unpacks to more than {_MOST_BYTES >> 30} GiB")
                text = archive.read("content.json")
                content = json.loads(text, object_hook=lambda item: _unpack(item, archive))
            found, newer = content["format"], content["version"] > newest_version
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            RuntimeError,
            *MALFORMED,
        ) as error:
            raise damaged(path, kind, error) from None
    if found != f"deap_ensemble {kind}":
        raise ValueError(f"{path} is a {found}, not a {kind}")
    if newer:
        raise ValueError(
            f"{path} has format version {content['version']}, and this release reads up to "
            f"{newest_version}; upgrade deap_ensemble"
        )
    return content


MALFORMED = (
    KeyError,
    IndexError,
    TypeError,
    ValueError,
    AttributeError,
    OverflowError,
    MemoryError,
)


def damaged(path: FilePath, kind: str, error: Exception) -> ValueError:
    return ValueError(f"{path} is damaged, cut off, or not a deap_ensemble {kind}: {error}")


def _pack(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        arrays.append(value)
        return {"$array": len(arrays) - 1}
    if isinstance(value, np.generic):
        return _pack(value.item(), arrays)
    if isinstance(value, dict):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _pack(item, arrays) for key, item in value.items()}
        return {"$dict": [[_pack(k, arrays), _pack(v, arrays)] for k, v in value.items()]}
    if isinstance(value, list | tuple | set):
        items = [_pack(item, arrays) for item in value]
        if isinstance(value, list):
            return items
        return {"$tuple" if isinstance(value, tuple) else "$set": items}
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(
        f"cannot save a {type(value).__name__}: only numbers, text, arrays, and lists, tuples, "
        "sets and dicts of these"
    )


def _unpack(item: dict[str, Any], archive: zipfile.ZipFile) -> Any:
    if "$array" in item:
        with archive.open(f"{item['$array']}.npy") as entry:
            array = np.lib.format.read_array(entry, allow_pickle=False)
            entry.read()  # the checksum is compared at the end
        return array
    for tag, container in (("$dict", dict), ("$tuple", tuple), ("$set", set)):
        if tag in item:
            return container(item[tag])
    return item
