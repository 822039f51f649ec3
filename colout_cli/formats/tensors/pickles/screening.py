"""A pass over a pickle's instructions, for the harm that it could do without naming any class.

Python's unpickler trusts the sizes in a pickle. A few bytes can make it fill gigabytes, hash one
tuple for years, or overflow the stack.
"""

import mmap
import pickletools
import re
from functools import cache
from typing import NamedTuple

from colout_cli.formats.causes import CONVERT_ARRAYS, Damaged, Unopened, unsupported
from colout_cli.formats.tensors.tree import check_unpacked_size

MAX_DEPTH = 100
MAX_REPEATS = 1_000_000
"""A pickle can refer to one container many times over, which multiplies out when it is walked."""
BYTES_PER_INSTRUCTION = 200
"""About the size of the largest object that one instruction makes out of nothing."""

Data = bytes | mmap.mmap

_LONG_PICKLE = 1 << 14
_BETWEEN_CHECKS = 100_000
_RUN_BYTES_PER_INSTRUCTION = 16
"""So many bytes of plain items take at most about as much memory as one instruction."""
_SHORTEST_KEPT_RUN, _LONGEST_KEPT_RUN, _MOST_KEPT_RUNS = 256, 1 << 20, 256
_KEPT_RUNS: dict[bytes, bytes] = {}
"""Runs of plain items that were screened lately, by their first bytes."""
_OPCODES = {ord(opcode.code): opcode for opcode in pickletools.opcodes}
_BYTES_OF_LENGTH = {
    pickletools.TAKEN_FROM_ARGUMENT1: 1,
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}
_STORES = {"PUT", "BINPUT", "LONG_BINPUT", "MEMOIZE"}
_RECALLS = {"GET", "BINGET", "LONG_BINGET", "DUP"}
_IN_PLACE = {"APPEND", "APPENDS", "SETITEM", "SETITEMS", "ADDITEMS", "BUILD", "READONLY_BUFFER"}
_NEEDS_OUTSIDE_DATA = {"EXT1", "EXT2", "EXT4", "NEXT_BUFFER"}
_JOBLIB = b"joblib.numpy_pickle"


class _Extent(NamedTuple):
    """What it costs to hash a value, or to compare it with an equal one."""

    size: int = 1
    depth: int = 0


_SMALL = _Extent()


def too_intricate() -> Unopened:
    return Unopened(
        f"it nests over {MAX_DEPTH} levels deep, or repeats over {MAX_REPEATS:,} entries",
        "Save the tensors in a flatter structure.",
    )


class Screen:
    """It follows the unpickler's stack, with the extent of each value in place of the value.

    Its limits hold for all the pickles of one file together.
    """

    def __init__(self) -> None:
        self._values: list[_Extent] = []
        self._marks: list[int] = []
        self._memo: dict[int, _Extent] = {}
        self._instructions = self._repeats = 0

    def end_of(self, data: Data, start: int) -> int:
        """Where the pickle at `start` ends. It raises if the pickle is not safe to load."""
        self._values, self._marks, self._memo = [], [], {}
        skips_lists = not start and len(data) > _LONG_PICKLE and data[:2] == b"\x80\x02"
        at, frame_end, name = start, 0, ""
        while name != "STOP":
            opcode, first, end = _instruction(data, at)
            name = opcode.name
            if at < frame_end and (name == "FRAME" or end > frame_end):
                # The unpickler would lose its place there, and see other instructions than we do.
                raise Damaged("an instruction of its pickle runs past the end of a frame")
            if name == "FRAME":
                frame_end = _within(data, end + int.from_bytes(data[first:end], "little"))
            if skips_lists and name in ("FRAME", "MEMOIZE"):  # Skipping would miscount these.
                raise Damaged(f"its pickle has {name}, which protocol 2 does not know")
            if name in _NEEDS_OUTSIDE_DATA or _names_joblib(data, first, end):
                raise unsupported("a pickle with parts outside it, like joblib's", CONVERT_ARRAYS)
            if name == "MARK" and skips_lists and (after := _after_plain_items(data, end)):
                self._count((after - end) // _RUN_BYTES_PER_INSTRUCTION)
                end = after
            elif name in _STORES or name in _RECALLS:
                self._use_memo(name, data[first:end], at - start)
            else:
                self._follow(opcode, end - first)
            self._count(1)
            at = end
        return at

    def _count(self, instructions: int) -> None:
        self._instructions += instructions
        if self._instructions % _BETWEEN_CHECKS < instructions:
            check_unpacked_size(self._instructions * BYTES_PER_INSTRUCTION)

    def _use_memo(self, name: str, argument: bytes, position: int) -> None:
        index = int(argument) if name in ("PUT", "GET") else int.from_bytes(argument, "little")
        if name in _STORES:
            if index > position + 1:  # The unpickler would make an array this long.
                raise NotImplementedError("a pickle that numbers more objects than it holds")
            self._memo[len(self._memo) if name == "MEMOIZE" else index] = self._values[-1]
            return
        self._values.append(self._values[-1] if name == "DUP" else self._memo.get(index, _SMALL))
        self._repeats += self._values[-1].size - 1
        if self._repeats > MAX_REPEATS + 4 * self._instructions:
            raise too_intricate()

    def _follow(self, opcode: pickletools.OpcodeInfo, length: int) -> None:
        name, values, marks = opcode.name, self._values, self._marks
        if name == "MARK":
            marks.append(len(values))
        elif name == "POP" and marks and marks[-1] == len(values):
            marks.pop()
        else:
            needs = opcode.stack_before
            has_mark = pickletools.markobject in needs
            below = needs.index(pickletools.markobject) if has_mark else len(needs)
            first = (marks.pop() if has_mark else len(values)) - below
            values[first:] = [_result(name, length, values[first:])] if opcode.stack_after else []


def _instruction(data: Data, at: int) -> tuple[pickletools.OpcodeInfo, int, int]:
    """The opcode at `at`, and the start and end of its argument.

    Unlike `pickletools.genops`, this copies no argument, and takes any text of Python 2.
    """
    first = end = _within(data, at + 1)
    if (opcode := _OPCODES.get(data[at])) is None:
        raise Damaged("its pickle has an unknown instruction")
    size = opcode.arg.n if opcode.arg else 0
    if size == pickletools.UP_TO_NEWLINE:
        for _ in range(2 if opcode.name in ("GLOBAL", "INST") else 1):
            end = _within(data, data.find(b"\n", end) + 1 or len(data) + 1)
        return opcode, first, end
    if size < 0:
        first += _BYTES_OF_LENGTH[size]
        size = int.from_bytes(data[end:first], "little")
    return opcode, first, _within(data, first + size)


def _names_joblib(data: Data, first: int, end: int) -> bool:
    return data[first : min(end, first + len(_JOBLIB) + 1)].removesuffix(b"\n") == _JOBLIB


def _within(data: Data, end: int) -> int:
    if end > len(data):
        raise Damaged("its pickle ends too early")
    return end


def _result(name: str, length: int, operands: list[_Extent]) -> _Extent:
    if name in _IN_PLACE:
        return operands[0]
    if name.startswith(("TUPLE", "FROZENSET")) and operands:
        sizes, depths = zip(*operands, strict=True)
        if max(depths) >= MAX_DEPTH:
            raise too_intricate()
        return _Extent(1 + sum(sizes), 1 + max(depths))
    steps = length // (16 if name.startswith(("LONG", "INT")) else 1 << 16)
    return _Extent(1 + steps) if steps else _SMALL


def _after_plain_items(data: Data, start: int) -> int | None:
    """The end of short texts and numbers that are appended to a list, if only such ones follow.

    They are harmless, and can be many. Files that repeat a list, such as their classes, only
    have their bytes compared.
    """
    head = data[start : start + _SHORTEST_KEPT_RUN]
    if (run := _KEPT_RUNS.get(head)) and data[start : start + len(run)] == run:
        return start + len(run)
    end = start
    while items := _plain_items().match(data, end):
        end = items.end()
    if data[end : end + 1] != b"e":
        return None
    if _SHORTEST_KEPT_RUN < end - start < _LONGEST_KEPT_RUN:
        if len(_KEPT_RUNS) >= _MOST_KEPT_RUNS:
            _KEPT_RUNS.clear()
        _KEPT_RUNS[head] = data[start : end + 1]
    return end + 1


@cache
def _plain_items() -> re.Pattern[bytes]:
    texts = b"|".join(rb"\x%02x\0\0\0.{%d}" % (length, length) for length in range(128))
    small_store = rb"q.|r..[\0-\x0f]\0"
    return re.compile(rb"(?s)(?:(?:X(?:%b)|K.|M..)(?:%b)?){1,1000}" % (texts, small_store))
