"""Reading text and writing files, the same way everywhere."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from steadysight.scene.errors import InputError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def read_rows(path: Path) -> list[tuple[str, list[str]]]:
    """Each line that is not blank, as ("file:line", its words)."""
    lines = enumerate(read_text(path).splitlines(), 1)
    return [(f"{path}:{number}", words) for number, line in lines if (words := line.split())]


def parse_numbers(words: Sequence[str], where: str) -> list[float]:
    try:
        numbers = [float(word) for word in words]
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None
    if not all(map(math.isfinite, numbers)):
        raise InputError(f"{where}: a value is NaN or infinite")
    return numbers


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write in place of `path`. A reader, or a kill, never sees a part of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex}.partial{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes | str) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def write_files(folder: Path, contents: Mapping[str, bytes]) -> None:
    for name, content in contents.items():
        write_atomically(folder / name, content)


def read_json(path: Path) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(entries := dict(pairs)) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise InputError(f"{path}: {key!r} is given twice")
        return entries

    try:
        return json.loads(read_text(path), object_pairs_hook=without_repeats)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not JSON ({error})") from None


def write_json(path: Path, document: Any) -> None:
    write_atomically(path, json.dumps(document, indent=1, allow_nan=False) + "\n")
