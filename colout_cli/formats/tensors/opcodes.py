"""What a pickle's instructions show about it. Nothing here loads the pickle."""

import io
import pickletools
from typing import BinaryIO
from zipfile import ZipFile

from torch.serialization import get_unsafe_globals_in_checkpoint

_KEEP_THEIR_CLASS = {"REDUCE", "NEWOBJ", "BUILD", "SETITEM", "SETITEMS", "APPEND", "APPENDS"}
"""These instructions leave an object of the class, or with the class, of their first operand."""


def next_pickle(file: BinaryIO) -> bytes:
    """The pickle that starts where the file stands. A legacy `.pt` has several in a row."""
    start = file.tell()
    for _ in pickletools.genops(file):
        pass
    length = file.tell() - start
    file.seek(start)
    return file.read(length)


def refused_names(pickled: bytes) -> list[str]:
    """The classes and functions in the pickle that torch's safe loader does not allow."""
    # Torch answers this only for its zip format, so the pickle is put into such a zip.
    packed = io.BytesIO()
    with ZipFile(packed, "w") as archive:
        archive.writestr("archive/data.pkl", pickled)
        archive.writestr("archive/version", "3")
    packed.seek(0)
    return sorted(get_unsafe_globals_in_checkpoint(packed))


def classes_with_items(pickled: bytes) -> set[str | None]:
    """The classes whose objects are filled like a dict, found by following the pickle's stack."""
    stack: list[str | None] = []  # It holds the class name of each object, where that is known.
    marks: list[int] = []
    memo: dict[object, str | None] = {}
    found = set()
    for opcode, argument, _ in pickletools.genops(pickled):
        name, needs = opcode.name, opcode.stack_before
        if name == "MARK":
            marks.append(len(stack))
        elif name.endswith("PUT"):
            memo[argument] = stack[-1]
        elif name.endswith("GET"):
            stack.append(memo[argument])
        elif name == "GLOBAL":
            stack.append(str(argument).replace(" ", "."))
        else:
            has_mark = pickletools.markobject in needs
            below = needs.index(pickletools.markobject) if has_mark else len(needs)
            first = (marks.pop() if has_mark else len(stack)) - below
            kind = stack[first] if name in _KEEP_THEIR_CLASS else None
            if name.startswith("SETITEM"):
                found.add(kind)
            stack[first:] = [kind] * len(opcode.stack_after)
    return found
