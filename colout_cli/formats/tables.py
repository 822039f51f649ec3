"""Label tables and transcripts."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from colout_cli.errors import Unreadable
from colout_cli.formats.atomic import writing

TABLE_NAMES = ("metadata.csv", "metadata.tsv", "metadata.jsonl")

# Header spellings, best first, in lower case and without spaces or punctuation.
_SPELLINGS = {
    "file": "filename filepath file path imagepath imagename imagefile imgpath imgname fname "
    "image img imageid id name",
    "label": "label labels class classname classlabel labelname category target classid labelid",
    "text": "text transcript transcription caption sentence groundtruth gt",
}
_TITLE_LINES = 30
_OWN_QUOTE = re.compile(r'(?:^|\t)"(?:[^"\t\n]|"")*+"[^\t\n]', re.MULTILINE)
"""A cell that starts with a quotation, and goes on after it."""
_FIX = "Correct the table; it needs a `file_name` column, and `label` or `text`."


class Row(NamedTuple):
    line: int
    file: str
    label: str | None
    cells: tuple[str | None, ...]
    """The cells of the further columns that were asked for."""


def decode_text(data: bytes, name: str) -> str:
    """UTF-8, with or without a byte order mark, and with any line ends."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise Unreadable(name, "it is not UTF-8 text", "Save it as UTF-8.") from None


def decode_table(data: bytes, path: Path, further: Sequence[str] = ()) -> list[Row]:
    """The file name, the label and the `further` columns of each row.

    The suffix of the `path` tells JSON lines from CSV.
    """
    roles = ("file", "label", *further)
    text = decode_text(data, str(path))
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json")
    rows = []
    for line, cells in (_json_records if is_json else _csv_records)(text, path, roles):
        more = tuple(map(cells.get, further))
        file, label = (cells.get(role, "").strip() for role in ("file", "label"))
        if not file and (label or any(more)):
            raise Unreadable(str(path), f"line {line} has no file name", _FIX)
        if file:
            rows.append(Row(line, file, unicodedata.normalize("NFC", label) or None, more))
    _check_spellings(rows, path)
    if all(re.fullmatch(r"-?\d+(\.0)?", row.label) for row in rows if row.label):
        # A column of integers with gaps becomes one of floats in pandas.
        return [row._replace(label=row.label and row.label.removesuffix(".0")) for row in rows]
    return rows


def _check_spellings(rows: list[Row], path: Path) -> None:
    """`Cat` beside `cat` may be a slip or a class. Single letters are surely classes."""
    seen: dict[str, Row] = {}
    for row in {row.label: row for row in rows if len(row.label or "") > 1}.values():
        plain = unicodedata.normalize("NFKC", row.label or "").casefold().rstrip(".")
        if (other := seen.setdefault(plain, row)) is not row:
            cause = (
                f"lines {other.line} and {row.line} have the labels {other.label} and {row.label}"
            )
            raise Unreadable(str(path), cause, "Spell them alike, or name them more differently.")


def write_table(path: Path, rows: Iterable[dict[str, object]]) -> None:
    with writing(path) as file:
        for row in rows:  # The escapes of undecodable file names are valid JSON.
            file.write(
                json.dumps(row, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
            )


def _columns(names: Iterable[str], roles: Sequence[str]) -> dict[str, int]:
    """The position of each of the `roles` in a header."""
    plain = list(map(_plain, names))
    spellings = {role: _SPELLINGS.get(role, _plain(role)).split() for role in roles}
    found = {
        role: [plain.index(word) for word in words if word in plain]
        for role, words in spellings.items()
    }
    return {role: positions[0] for role, positions in found.items() if positions}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _csv_records(
    text: str, path: Path, roles: Sequence[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    lines = io.StringIO(text).readlines()
    start, separator, header = _find_header(lines, path, roles)
    columns = _columns(header, roles)
    for at in columns.values():
        if [name.strip().lower() for name in header].count(header[at].strip().lower()) > 1:
            raise Unreadable(str(path), f"it has two columns named {header[at]}", "Rename one.")
    spaced = separator != "\t" and all(name.startswith(" ") for name in header[1:])
    # Tab-separated files are often written without quoting, so a quote there may be a text's own.
    literal = separator == "\t" and _OWN_QUOTE.search(text) is not None
    reader = csv.reader(
        lines[start:],
        delimiter=separator,
        skipinitialspace=spaced,
        strict=True,
        quoting=csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL,
    )
    try:
        for cells in reader:
            line = start + reader.line_num
            if any(cell.strip() for cell in cells[len(header) :]):
                cause = f"line {line} has {len(cells)} cells, and the header has {len(header)}"
                raise Unreadable(
                    str(path), cause, f"Put quotes around cells that hold {separator!r}."
                )
            if cells != header and any(cell.strip() for cell in cells):
                cells += [""] * len(header)
                yield line, {role: cells[at] for role, at in columns.items() if cells[at]}
    except csv.Error as error:
        cause = f"line {start + reader.line_num} is not valid CSV ({error})"
        raise Unreadable(
            str(path), cause, "Quote such cells, and double the quotes in them."
        ) from None


def _find_header(lines: list[str], path: Path, roles: Sequence[str]) -> tuple[int, str, list[str]]:
    """The header's line number, separator and names. Titles may stand above it."""
    for fewest_roles in (2, 1):
        for (number, line), separator in product(enumerate(lines[:_TITLE_LINES], 1), ",;\t"):
            header = next(csv.reader([line[:100_000]], delimiter=separator), [])
            columns = _columns(header, roles)
            if "file" in columns and len(columns) >= fewest_roles and len(header) > 1:
                return number, separator, header
    first = next((line.strip()[:80] for line in lines if line.strip()), "")
    raise Unreadable(str(path), f"it has no header with known columns (it starts {first!r})", _FIX)


def _no_value(constant: str) -> None:
    """pandas and Python write NaN for a missing value."""


def _json_records(
    text: str, path: Path, roles: Sequence[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    columns_of = cache(partial(_columns, roles=roles))
    for line, content in enumerate(text.split("\n"), 1):
        if not content.strip():
            continue
        try:
            record = json.loads(content, parse_int=str, parse_float=str, parse_constant=_no_value)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise Unreadable(str(path), f"line {line} is not one JSON object", _FIX)
        keys = tuple(record)
        cells = {role: record[keys[at]] for role, at in columns_of(keys).items()}
        if nested := [role for role, cell in cells.items() if isinstance(cell, list | dict)]:
            raise Unreadable(str(path), f"line {line} has several values as its {nested[0]}", _FIX)
        yield line, {role: str(cell) for role, cell in cells.items() if cell is not None}
