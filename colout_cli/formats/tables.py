"""Tables and transcripts as text. What a table's columns mean is left to the layout."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from colout_cli.errors import Unreadable
from colout_cli.formats.atomic import writing
from colout_cli.formats.delimited import Clues, find_shape, read_rows

TABLE_NAMES = ("metadata.csv", "metadata.tsv", "metadata.jsonl")
HAS_VALUE = "has_"
"""In JSON lines, `"has_label": false` says that the row's `label` is only a placeholder."""

Cell = str | None
"""A list in JSON is given as its JSON text, and a missing value as None."""


class Table(NamedTuple):
    path: Path
    header: list[str]
    """The names are empty if the table has no header."""
    columns: Sequence[Sequence[Cell]]
    lines: Sequence[int]
    """The line on which each row ends."""
    separator: str = ""


def decode_text(data: bytes, name: str) -> str:
    """UTF-8, with or without a byte order mark, and with any line ends."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise Unreadable(name, "it is not UTF-8 text", "Save it as UTF-8.") from None


def decode_table(data: bytes, path: Path, clues: Clues) -> Table:
    """The suffix of the `path` tells JSON lines from CSV."""
    text = decode_text(data, str(path))
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        return _json_table(text, path)
    lines = io.StringIO(text).readlines()
    shape = find_shape(lines, clues)
    rows = read_rows(lines, shape, path, clues)
    columns = list(zip(*rows.values(), strict=True)) or [()] * len(shape.header)
    return Table(path, [name.strip() for name in shape.header], columns, [*rows], shape.separator)


def plain_name(name: str) -> str:
    """A column's name in lower case, and without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def write_table(path: Path, rows: Iterable[dict[str, object]]) -> None:
    with writing(path) as file:
        for row in rows:  # The escapes of undecodable file names are valid JSON.
            file.write(
                json.dumps(row, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
            )


def _json_table(text: str, path: Path) -> Table:
    records = dict(_json_records(text, path))
    header: dict[str, str] = {}
    columns: dict[str, list[Cell]] = defaultdict(lambda: [None] * len(records))
    plain = cache(plain_name)
    for row, record in enumerate(records.values()):
        for key, value in record.items():  # Rows may spell one key in different ways.
            if not (key.startswith(HAS_VALUE) and key.removeprefix(HAS_VALUE) in record):
                header.setdefault(plain(key), key)
                is_placeholder = record.get(HAS_VALUE + key) is False
                columns[plain(key)][row] = None if is_placeholder else _as_cell(value)
    return Table(path, [*header.values()], [*columns.values()], list(records))


def _constant(name: str) -> str | None:
    """pandas and Python write NaN for a missing value."""
    return None if name == "NaN" else name


_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=_constant)
"""Numbers stay as they are written, so that both kinds of table are typed by the same rules."""


def _json_records(text: str, path: Path) -> Iterator[tuple[int, dict[str, object]]]:
    for line, content in enumerate(text.split("\n"), 1):
        if content.strip():
            try:
                record = _JSON.decode(content)
            except ValueError, RecursionError:
                record = None
            if not isinstance(record, dict):
                fix = "Write one object on each line, with the file's name and its label or text."
                raise Unreadable(str(path), f"line {line} is not one JSON object", fix)
            yield line, record


def _as_cell(value: object) -> Cell:
    if value is None or isinstance(value, str):
        return value
    return str(value) if isinstance(value, bool) else json.dumps(value, ensure_ascii=False)
