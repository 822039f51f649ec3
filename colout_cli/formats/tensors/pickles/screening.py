"""A pass over a pickle's instructions, for the harm that it could do without naming any class.

Python's unpickler trusts the sizes in a pickle. A few bytes can make it fill gigabytes, hash one
tuple for years, or overflow the stack.
"""

import io
import mmap
import pickletools
import re
from functools import cache
from typing import Any, NamedTuple

from colout_cli.formats.causes import CONVERT_ARRAYS, Unopened, unsupported
from colout_cli.formats.tensors.tree import check_unpacked_size

MAX_DEPTH = 100
MAX_REPEATS = 1_000_000
"""A pickle can refer to one container many times over, which multiplies out when it is walked."""
BYTES_PER_INSTRUCTION = 200
"""About the size of the largest object that one instruction makes out of nothing."""

_LONG_PICKLE = 1 << 14
_STORES = {"PUT", "BINPUT", "LONG_BINPUT", "MEMOIZE"}
_RECALLS = {"GET", "BINGET", "LONG_BINGET", "DUP"}
_CHANGES_IN_PLACE = {"APPEND", "APPENDS", "SETITEM", "SETITEMS", "ADDITEMS", "BUILD"}
_NEEDS_OUTSIDE_DATA = {"EXT1", "EXT2", "EXT4", "NEXT_BUFFER"}


class _Extent(NamedTuple):
    """What it costs to hash a value. Only tuples and long integers cost more than one step."""

    size: int = 1
    depth: int = 0


_SMALL = _Extent()


def too_intricate() -> Unopened:
    return Unopened(
        f"it nests over {MAX_DEPTH} levels deep, or repeats over {MAX_REPEATS:,} entries",
        "Save the tensors in a flatter structure.",
    )


def screened_end(data: bytes | mmap.mmap, start: int) -> int:
    """Where the pickle at `start` ends. It raises if the pickle is not safe to load."""
    stream: Any = data if isinstance(data, mmap.mmap) else io.BytesIO(data)
    stream.seek(start)
    stack, frame_end = _Stack(), 0
    skips_lists = len(data) > _LONG_PICKLE and data[start : start + 2] == b"\x80\x02"
    for count, (opcode, argument, at) in enumerate(pickletools.genops(stream), 1):
        name = opcode.name
        assert at is not None
        if at < frame_end and (name == "FRAME" or stream.tell() > frame_end):
            # The unpickler would lose its place there, and see other instructions than we do.
            raise ValueError("an instruction of its pickle runs past the end of a frame")
        if name == "FRAME":
            frame_end = stream.tell() + int(argument or 0)
            if frame_end > len(data):
                raise ValueError("its pickle ends within a frame")
        if skips_lists and name in ("FRAME", "MEMOIZE"):  # Skipping would make us miscount these.
            raise ValueError(f"its pickle has {name}, which protocol 2 does not know")
        is_joblib = isinstance(argument, str) and argument.startswith("joblib.numpy_pickle")
        if is_joblib or name in _NEEDS_OUTSIDE_DATA:
            raise unsupported("a pickle with parts outside it, such as joblib's", CONVERT_ARRAYS)
        if not count % 100_000:
            check_unpacked_size(count * BYTES_PER_INSTRUCTION)
        if name == "MARK" and skips_lists and (items := _plain_items().match(data, at)):
            stream.seek(items.end())
        else:
            stack.follow(opcode, argument, at - start)
    return int(stream.tell())


@cache
def _plain_items() -> re.Pattern[bytes]:
    """Short texts and numbers that are appended to a list. They are harmless, and can be many."""
    texts = b"|".join(rb"\x%02x\0\0\0.{%d}" % (length, length) for length in range(128))
    small_store = rb"q.|r..[\0-\x0f]\0"
    return re.compile(rb"(?s)\((?:(?:X(?:%b)|K.|M..|N)(?:%b)?){1,1000}e" % (texts, small_store))


class _Stack:
    """The unpickler's stack, with the extent of each value in place of the value."""

    def __init__(self) -> None:
        self._values: list[_Extent] = []
        self._marks: list[int] = []
        self._memo: dict[int, _Extent] = {}
        self._repeats = 0

    def follow(self, opcode: pickletools.OpcodeInfo, argument: Any, position: int) -> None:
        name, values, marks = opcode.name, self._values, self._marks
        if name in _STORES:
            if argument is not None and argument > position:  # The memo is an array this long.
                raise ValueError(f"its pickle claims to hold {argument:,} objects")
            self._memo[len(self._memo) if argument is None else argument] = values[-1]
        elif name in _RECALLS:
            values.append(values[-1] if argument is None else self._memo.get(argument, _SMALL))
            self._repeats += values[-1].size - 1
            if self._repeats > MAX_REPEATS + position:
                raise too_intricate()
        elif name == "MARK":
            marks.append(len(values))
        elif name == "POP" and marks and marks[-1] == len(values):
            marks.pop()
        else:
            needs = opcode.stack_before
            has_mark = pickletools.markobject in needs
            below = needs.index(pickletools.markobject) if has_mark else len(needs)
            first = (marks.pop() if has_mark else len(values)) - below
            values[first:] = [_result(name, argument, values[first:])] if opcode.stack_after else []


def _result(name: str, argument: Any, operands: list[_Extent]) -> _Extent:
    if name in _CHANGES_IN_PLACE:
        return operands[0]
    if name.startswith("TUPLE") and operands:
        sizes, depths = zip(*operands, strict=True)
        if max(depths) >= MAX_DEPTH:
            raise too_intricate()
        return _Extent(1 + sum(sizes), 1 + max(depths))
    return _Extent(1 + argument.bit_length() // 64) if name.startswith("LONG") else _SMALL
