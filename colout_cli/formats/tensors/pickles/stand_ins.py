"""Loading a pickle with an inert stand-in for every class and function that it names."""

import io
import pickle
from typing import Any, BinaryIO, ClassVar, NamedTuple

from colout_cli.formats.tensors.pickles.screening import Data, Screen, too_intricate
from colout_cli.formats.tensors.tree import check_unpacked_size

MOST_NAMES = 10_000
MOST_KEYWORDS = 30
LONGEST_NAME = 200
STORAGE = "a storage"
"""The name of the stand-ins for the storages of torch, whose values lie outside the pickle."""

Buffer = bytes | bytearray | memoryview


class StandIn:
    """An object of some class, or the result of some function. It records, and does nothing.

    A pickle can reach only the methods below. It cannot set an attribute, since `__setstate__`
    takes the state. On the class itself, each method lacks an argument and fails.
    """

    __slots__ = ("arguments", "items", "pairs", "state")
    name: ClassVar[str]
    classes: ClassVar[_Classes]
    arguments: tuple[Any, ...]
    items: list[Any]
    """What was added to it as to a list or a set."""
    pairs: list[tuple[Any, Any]]
    """What was put into it as into a dict."""
    state: Any

    def __new__(cls, /, *arguments: Any, **keywords: Any) -> Any:
        if cls.name == "builtins.getattr" and list(map(type, arguments)) == [type, str]:
            # Protocol 2 names a class within a class in this way.
            return cls.classes.named(arguments[0].name, arguments[1])
        if cls.name == "copy_reg._reconstructor" and isinstance(arguments[0], type):
            # Protocols 0 and 1 make an object so, from its class, its base and the base's value.
            cls, arguments = arguments[0], () if arguments[2] is None else arguments[2:]
        if len(keywords) > MOST_KEYWORDS:
            raise too_intricate()
        self = super().__new__(cls)
        self.arguments, self.items, self.pairs = arguments, [], list(keywords.items())
        self.state = None
        return self

    def __call__(self, *arguments: Any) -> Any:
        return type(self)(*arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.pairs.append((key, value))

    def extend(self, items: list[Any]) -> None:
        self.items += items

    def add(self, item: Any) -> None:
        self.items.append(item)


class Loaded(NamedTuple):
    content: Any
    storages: list[StandIn]
    end: int
    """Where in its file the pickle ends."""


class Loader:
    """It loads the pickles of one file, so that the limits hold for them together."""

    def __init__(self) -> None:
        self._screen, self._classes = Screen(), _Classes()

    def load(self, data: Data, start: int = 0) -> Loaded:
        """The pickle that lies at `start`."""
        end = self._screen.end_of(data, start)
        check_unpacked_size(end - start)
        # With a buffer, the unpickler does not ask the file for each instruction.
        file = io.BufferedReader(_Part(memoryview(data)[start:end]), 1 << 16)
        unpickler = _Unpickler(file, self._classes)
        return Loaded(unpickler.load(), unpickler.storages, end)


def name_of(node: Any) -> str:
    """The name of a stand-in, or of the class or function that it stands for. Otherwise ''."""
    return str(getattr(node, "name", ""))


def text_of(node: Any) -> str:
    """A short word of a format, which Python 2 wrote as bytes."""
    if not isinstance(node, str | bytes) or len(node) > LONGEST_NAME:
        raise ValueError("its pickle has something else where a name belongs")
    return node.decode() if isinstance(node, bytes) else node


class _Part(io.RawIOBase):
    """Some bytes as a file. Unlike `BytesIO`, it makes no copy of a large mapped pickle."""

    def __init__(self, rest: memoryview) -> None:
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


class _Classes(dict[str, type[StandIn]]):
    """The stand-in classes of one file, by name."""

    def named(self, *parts: str) -> type[StandIn]:
        name = ".".join(part[-LONGEST_NAME:] for part in parts)
        if name not in self:
            if len(self) >= MOST_NAMES:
                raise NotImplementedError(f"its pickle names over {MOST_NAMES:,} classes")
            body = {"__slots__": (), "name": name, "classes": self}
            self[name] = type("StandIn", (StandIn,), body)
        return self[name]


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: BinaryIO, classes: _Classes) -> None:
        super().__init__(file, encoding="bytes")
        self.storages: list[StandIn] = []
        self._classes = classes

    def find_class(self, module: str, name: str) -> type[StandIn]:
        return self._classes.named("builtins" if module == "__builtin__" else module, name)

    def persistent_load(self, reference: Any) -> Any:
        kind = reference[0] if isinstance(reference, tuple) else None
        if kind in ("module", b"module") and isinstance(reference[1], type):
            return reference[1]  # A legacy file adds the source code to the class of a module.
        if kind not in ("storage", b"storage"):
            raise NotImplementedError("its pickle refers to objects outside it")
        self.storages.append(self._classes.named(STORAGE)(*reference[1:]))
        return self.storages[-1]
