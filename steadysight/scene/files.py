"""Reading text and writing files, the same way everywhere."""

import math
from collections.abc import Sequence
from pathlib import Path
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


def write_atomically(path: Path, content: bytes | str) -> None:
    """A reader, or a kill, sees the old file or the new one and never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
