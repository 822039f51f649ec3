"""Telling a file that a power cut has damaged from an intact one, which a user may have edited.

A power cut leaves files empty, cut off, or with runs of zeros.
"""

import filecmp
import io
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np

from colout_cli.errors import Unreadable
from colout_cli.formats.causes import LeftUnopened
from colout_cli.formats.images import decode_header, decode_image, is_image_name, png
from colout_cli.formats.tensors import (
    is_uncompressed_zip,
    load_tensors,
    verify_checksums,
)
from colout_cli.formats.tensors.tree import are_equal
from colout_cli.options.reading import MAX_IMAGE_PIXELS

Verdict = Literal["intact", "damaged", "doubtful"]
"""A doubtful file can be read but looks damaged, which `is_damaged_copy` can settle."""

SECTOR = 512
_ZEROS = bytes(16)
_ZEROS_BY_CHANCE = 3
_CHUNK = 1 << 24


def content(path: str | Path) -> bytes:
    """The bytes, or none for a missing file. A file that may not be read is not damaged."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except FileNotFoundError:
        return b""


def is_intact_tensor_file(path: Path) -> bool:
    if not path.exists():
        return False
    with path.open("rb") as file:
        has_checksums = is_uncompressed_zip(file)
    try:
        verify_checksums(path)
        if not has_checksums:  # Otherwise the checksums say it all.
            load_tensors(path, keep=False)
    except Unreadable as error:
        return isinstance(error, LeftUnopened)
    return True


def is_intact_table(path: Path) -> bool:
    """A slip in an edited table is no reason to lose the edit, so only its end is parsed."""
    data = content(path)
    if (last_line := data.rpartition(b"\n")[2]).startswith(b"{"):
        try:
            json.JSONDecoder().raw_decode(last_line.decode(errors="replace"))
        except ValueError:
            return False
    return bool(data) and bytes(4) not in data


def check_output_file(path: str) -> Verdict:
    """Check an image, or the text file of a field. Such a text may rightly be empty."""
    if is_image_name(path):
        return check_image(path)
    data = content(path)
    if b"\0" in data or not os.path.exists(path):
        return "damaged"
    return "intact" if data else "doubtful"


def check_image(path: str) -> Verdict:
    data = content(path)
    is_png = data.startswith(png.START)
    if not data:
        return "damaged"
    if is_png and png.has_right_checksums(data):
        return "intact"
    try:
        height, width = decode_header(io.BytesIO(data), path).size
        if height * width <= MAX_IMAGE_PIXELS:
            decode_image(data, path)
    except LeftUnopened:  # The user may have saved it in a form that we do not read.
        return "damaged" if is_png else "doubtful"
    except Unreadable:
        return "damaged"
    return "doubtful" if is_png or _ZEROS in data else "intact"


def is_damaged_copy(found: bytes, made: bytes) -> bool:
    """Whether a doubtful file is what colout `made`, damaged, and not an edit of it."""
    if found == made or not found or found.startswith(png.START):
        return found != made
    if len(found) != len(made):
        return False
    # JPEG and TIFF have no checksum, and often decode with zeros inside.
    old, new = np.frombuffer(found, np.uint8), np.frombuffer(made, np.uint8)
    changed = old != new
    if old[changed].any():
        return False
    if made.startswith(b"\xff\xd8"):
        return True
    # In a TIFF, zeros can be a user's black pixels, unless they start and end with disk sectors.
    start = len(found[: changed.argmax()].rstrip(b"\0"))
    rest = found[len(found) - changed[::-1].argmax() :].lstrip(b"\0")
    end = len(found) - len(rest) if rest else 0
    return -start % SECTOR <= _ZEROS_BY_CHANCE and end % SECTOR <= _ZEROS_BY_CHANCE


def has_same_content(one: Path, other: Path) -> bool:
    """Two releases can save equal tensors or pixels in different bytes, so values are compared."""
    if filecmp.cmp(one, other, shallow=False):
        return True
    with suppress(Unreadable):
        if one.suffix == ".pt":
            return are_equal(*(load_tensors(path, keep=False).tree for path in (one, other)))
        if one.suffix == ".png":
            found, made = (decode_image(content(path), str(path)) for path in (one, other))
            return np.array_equal(found, made)
    return False


def is_remnant(damaged: Path, made: Path) -> bool:
    """Whether nearly all that is left in a damaged file, besides zeros, is also in `made`."""
    left = same = 0
    with damaged.open("rb") as one, made.open("rb") as other:
        for _ in range(0, os.path.getsize(damaged), _CHUNK):
            old, new = (np.frombuffer(file.read(_CHUNK), np.uint8) for file in (one, other))
            left += int(np.count_nonzero(old))
            old, new = old[: len(new)], new[: len(old)]
            same += int(np.count_nonzero((old == new) & (old != 0)))
    return same >= 0.9 * left
