"""From the stand-ins and plain values of a pickle to our tree."""

import re
from collections.abc import Callable, Iterable, Sized
from contextlib import suppress
from typing import Any

from colout_cli.formats.tensors.pickles import numpy_arrays, torch_tensors
from colout_cli.formats.tensors.pickles.screening import MAX_DEPTH, MAX_REPEATS, too_intricate
from colout_cli.formats.tensors.pickles.stand_ins import STORAGE, Buffer, StandIn, name_of
from colout_cli.formats.tensors.tree import (
    ALWAYS_FITS,
    BYTES_PER_TENSOR,
    Instance,
    Tensor,
    TextList,
    check_unpacked_size,
)

LONGEST_SHOWN = 200
_LONG_NAME = 256
"""Each entry below a key has that key in its full name, so long names take memory many times."""
_MOST_BITS = 4096
"""Python refuses to print a much longer integer."""

_PLAIN = {str, float, bool, type(None)}
_MODULE_PARTS = ("_parameters", "_buffers", "_modules")
_OLD_TENSOR = re.compile(r"torch\.(cuda\.)?[A-Z][a-z]+Tensor")
_HOLD_ONE_VALUE = {
    "builtins.set",
    "builtins.frozenset",
    "torch.Size",
    "torch.serialization._get_layout",
    "torch._utils._rebuild_parameter",
    "torch._utils._rebuild_parameter_with_state",
    "torch.nn.parameter.Parameter",
    "torch.autograd.variable.Variable",
}
"""These stand for their first argument."""
_FROM_TYPE = {"torch._tensor._rebuild_from_type", "torch._tensor._rebuild_from_type_v2"}
_SHOWN_AS_CALLS = {"torch.device", "builtins.complex"}
_BYTES = {"_codecs.encode", "builtins.bytes", "builtins.bytearray"}


class TreeBuilder:
    def __init__(
        self, storage: Callable[[StandIn], Tensor], embedded: Callable[[Buffer], Tensor]
    ) -> None:
        """`storage` finds a storage's values, and `embedded` opens a file within the pickle."""
        self._storage, self._embedded = storage, embedded
        self._above: set[int] = set()
        self._seen: dict[int, Any] = {}
        """The containers so far. Holding them keeps their ids from being used again."""
        self._leaves: dict[int, Any] = {}
        self._encoded: dict[int, bytes] = {}
        self._repeats = self._name_length = self._checked_bytes = 0
        self.unpacked_bytes = 0
        """What was allocated for values that could not stay views of the file or of its pickle."""

    def build(self, node: Any) -> Any:
        if type(node) in _PLAIN:
            return node
        if isinstance(node, int):
            return node if node.bit_length() <= _MOST_BITS else Instance("a very large integer")
        if id(node) in self._leaves:
            return self._leaves[id(node)]
        if id(node) in self._above:
            return Instance("a reference to its own container")
        self._note(node)
        self._above.add(id(node))
        built = self._built(node)
        self._above.remove(id(node))
        if not isinstance(built, dict | list):
            self._leaves[id(node)] = built
        return built

    def _note(self, node: Any) -> None:
        """Count a visit to a container."""
        self._repeats += _length(node) if id(node) in self._seen else 0
        if len(self._above) >= MAX_DEPTH or self._repeats > MAX_REPEATS:
            raise too_intricate()
        self._seen[id(node)] = node
        self._count_names(_length(node))

    def _count_names(self, count: int) -> None:
        if self._name_length > _LONG_NAME:
            self._allocate(count * self._name_length)

    def _built(self, node: Any) -> Any:
        if isinstance(node, StandIn):
            return self._from_stand_in(node)
        if isinstance(node, type):  # Torch saves a dtype or a quantization scheme by its name.
            is_constant = name_of(node).startswith("torch.") and name_of(node)[6:].isidentifier()
            return name_of(node) if is_constant else Instance(name_of(node))
        if isinstance(node, dict):
            return self._dict(node.items())
        if isinstance(node, Buffer):
            return _as_text(node)
        if isinstance(node, list | tuple | set | frozenset):
            return TextList.shared(node) or [self.build(item) for item in node]
        return repr(node)  # It is a complex number or a date, from a scalar of numpy.

    def _dict(self, pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
        built: dict[str, Any] = {}
        for key, value in pairs:
            name = self._key(key)
            self._name_length += len(name)
            self._count_names(1)
            built[name if name not in built else f"{name} ({len(built)})"] = self.build(value)
            self._name_length -= len(name)
        return built

    def _key(self, key: Any) -> str:
        built = [] if isinstance(key, tuple | frozenset) else self.build(key)
        if isinstance(built, Tensor):  # An optimizer keeps its state by parameter.
            return "tensor"
        if isinstance(built, dict | list):
            return name_of(key) or type(key).__name__
        return str(built) or "''"

    def _from_stand_in(self, node: StandIn) -> Any:
        name, arguments = node.name, node.arguments
        if name == STORAGE:
            return self._storage(node)
        if make := torch_tensors.MAKERS.get(name):
            made = make(*map(self.build, arguments))
            self._allocate(len(made) * BYTES_PER_TENSOR if isinstance(made, list) else 0)
            return self._counted(made)
        if name in _FROM_TYPE:
            return self._subclass(*arguments)
        if name in _HOLD_ONE_VALUE:  # A parameter of torch 0.3 has its tensor in its state.
            return self.build((arguments or node.state or [[]])[0])
        if _OLD_TENSOR.fullmatch(name) and node.state:
            return torch_tensors.view(*self.build(node.state))
        if name == "torch.storage._load_from_bytes":  # A plain pickle holds a storage so.
            return self._embedded(self._bytes(arguments[0]))
        if numpy_arrays.is_array(node):
            array = self._counted(numpy_arrays.array_from(node, self._bytes))
            return array if isinstance(array, Tensor) else self.build(array)
        if name in _BYTES:
            return self.build(self._bytes(node))
        if name in _SHOWN_AS_CALLS and all(type(each) in (str, int, float) for each in arguments):
            return f"{name.rpartition('.')[2]}({', '.join(str(a)[:30] for a in arguments[:2])})"
        if name in ("collections.OrderedDict", "collections.Counter"):
            given = arguments[0] if arguments else ()
            self._note(given)
            return self._dict([*(given.items() if isinstance(given, dict) else given), *node.pairs])
        return self._instance(node)

    def _subclass(self, maker: Any, kind: Any, arguments: Any, state: Any) -> Any:
        """A subclass of `torch.Tensor` is a plain tensor, unless it only wraps others."""
        if name_of(maker) in torch_tensors.MAKERS:
            return self.build(maker(*arguments))
        return Instance(name_of(kind), self._state(state))

    def _instance(self, node: StandIn) -> Instance:
        arguments = () if node.name == "collections.defaultdict" else node.arguments
        content = self._dict([*node.pairs, *enumerate([*arguments, *node.items])])
        return Instance(node.name, content | self._state(node.state))

    def _state(self, state: Any) -> dict[str, Any]:
        if isinstance(state, dict):  # It is the object's own content, and not a level below it.
            self._note(state)
        built = self._dict(state.items()) if isinstance(state, dict) else self.build(state)
        if not isinstance(built, dict):
            return {} if built is None else {"state": built}
        if not all(isinstance(built.get(part), dict) for part in _MODULE_PARTS):
            return built
        # It is an nn.Module. Leave out its hooks, and name its parts as `state_dict` would.
        held = {key: value for key, value in built.items() if isinstance(value, Tensor)}
        return held | {k: v for part in _MODULE_PARTS for k, v in built[part].items()}

    def _bytes(self, node: Any) -> Buffer:
        """Protocol 2 has no bytes, and holds them as a text in Latin-1."""
        if isinstance(node, StandIn) and node.name in _BYTES:
            return self._bytes(node.arguments[0]) if node.arguments else b""
        if isinstance(node, str):
            if id(node) not in self._encoded:
                self._encoded[id(node)] = node.encode("latin-1")
            return self._encoded[id(node)]
        if not isinstance(node, Buffer):
            raise ValueError("its pickle has something else where bytes belong")
        return node

    def _counted(self, made: Any) -> Any:
        if isinstance(made, str | bytes):
            self._allocate(4 * len(made))
        elif isinstance(made, Tensor) and made.raw.flags.owndata:
            self._allocate(made.raw.nbytes)
        return made

    def _allocate(self, size: int) -> None:
        """Many values can come from the same few bytes, so the limit holds for them together."""
        self.unpacked_bytes += size
        if self.unpacked_bytes > self._checked_bytes:  # Asking the system is slow.
            check_unpacked_size(self.unpacked_bytes)
            self._checked_bytes = self.unpacked_bytes + ALWAYS_FITS


def _length(node: Any) -> int:
    if isinstance(node, StandIn):
        return len(node.arguments) + len(node.items) + len(node.pairs) or 1
    return len(node) if isinstance(node, Sized) and not isinstance(node, Buffer) else 1


def _as_text(data: Buffer) -> str:
    """Python 2 wrote its texts as bytes. Other bytes are shown by their start."""
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := str(data, "utf-8")):
            return text
    return repr(bytes(data[:LONGEST_SHOWN]))[:LONGEST_SHOWN]
