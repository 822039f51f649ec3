"""The structure of a tensor file, and the statistics of each tensor in it."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from colout_cli.errors import in_bytes
from colout_cli.formats.storage import Storage
from colout_cli.formats.tensors import load_tensors
from colout_cli.formats.tensors.tree import Tensor, children, node_at, tensors_in
from colout_cli.ops.stats import Tally, chunks
from colout_cli.reports.findings import NOT_FINITE_FIX
from colout_cli.reports.report import Finding, Node, TensorInfo, Values
from colout_cli.runtime.workers import Workers

VALUES_PER_TASK = 1 << 24
VALUES_AT_A_TIME = 1 << 20


@dataclass(frozen=True)
class _Task:
    storage: Storage
    path: Path
    pieces: list[tuple[str, slice]]
    """Tensors, and the part of each along its first axis."""
    bytes: int

    def __len__(self) -> int:
        return self.bytes


def outline(node: Any, path: str, name: str = "") -> Node:
    if isinstance(node, Tensor):
        return Node(name, path, "tensor")
    if not isinstance(node, dict | list):
        return Node(name, path, type(node).__name__, repr(node)[:200])
    kind = "list" if isinstance(node, list) else getattr(node, "class_name", "dict")
    if isinstance(node, list) and not any(isinstance(item, dict | list | Tensor) for item in node):
        shown = ", ".join(repr(item)[:60] for item in node[:4]) + ", …" * (len(node) > 4)
        return Node(name, path, kind, f"[{shown}]", len(node))
    below = [
        outline(child, full, full.removeprefix(path).removeprefix("."))
        for full, child in children(node, path)
    ]
    return Node(name, path, kind, None, len(node), below)


def describe_tensors(
    storage: Storage, path: Path, node: Any, name: str, known: dict[str, Values], workers: Workers
) -> list[TensorInfo]:
    """Every tensor below `node`. Those whose values are `known` are not read again."""
    tensors = dict(tensors_in(node, name))
    due = {key: t for key, t in tensors.items() if key not in known and t.is_numeric}
    # With dots in keys, two entries can have one full name. Workers find only the first.
    due = {k: t for k, t in due.items() if node_at(node, k[len(name) + bool(name) :]) is t}
    tallies = {key: Tally() for key in due}
    values = dict(known)
    workers.progress.start("Measuring", sum(tensor.raw.nbytes for tensor in due.values()), "bytes")
    for results in workers.map(_tally, _tasks(storage, path.absolute(), due)):
        for key, tally, is_last in results:
            tallies[key].merge(tally)
            if is_last:
                if due[key].device != "meta":  # Count the zeros that a sparse tensor leaves out.
                    tallies[key].add_counts(
                        np.array([math.prod(due[key].shape) - due[key].raw.size])
                    )
                whole = due[key].dtype.startswith(("int", "uint", "bool"))
                values[key] = Values.of(tallies.pop(key), whole=whole)
    return [
        TensorInfo(
            name=key,
            shape=list(tensor.shape),
            dtype=tensor.dtype,
            bytes=tensor.raw.nbytes,
            device=tensor.device,
            **vars(values.get(key, Values())),
        )
        for key, tensor in tensors.items()
    ]


def findings(tree: Any, infos: list[TensorInfo], file: str) -> Iterator[Finding]:
    for info in infos:
        for kind, word, count in (("nan", "NaN", info.nan), ("inf", "Inf", info.inf)):
            if count:
                message = f"{count:,} of its {math.prod(info.shape):,} values are {word}"
                yield Finding(kind, info.name or file, message, NOT_FINITE_FIX)
    used: Counter[tuple[int, int]] = Counter()
    names = {}
    for name, tensor in tensors_in(tree):
        if tensor.storage:
            used[tensor.storage] += tensor.raw.nbytes
            names[tensor.storage] = name
    for storage, size in used.items():
        if storage[1] > 2 * size + 4096:
            message = f"a view of {in_bytes(size)} drags a storage of {in_bytes(storage[1])} along"
            yield Finding(
                "large-storage", names[storage] or file, message, "Save tensor.clone() instead."
            )


def _tasks(storage: Storage, path: Path, tensors: dict[str, Tensor]) -> Iterator[_Task]:
    pieces, count, size = [], 0, 0
    for name, tensor in tensors.items():
        rows = _rows(tensor)
        step = max(1, VALUES_PER_TASK * len(rows) // max(1, rows.size))
        for start in range(0, max(1, len(rows)), step):
            part = slice(start, start + step)
            pieces.append((name, part))
            count, size = count + max(rows[part].size, 1 << 16), size + rows[part].nbytes
            if count >= VALUES_PER_TASK:
                yield _Task(storage, path, pieces, size)
                pieces, count, size = [], 0, 0
    if pieces:
        yield _Task(storage, path, pieces, size)


def _rows(tensor: Tensor) -> Any:
    """The values in the order in which they lie, where that makes them one row."""
    raw = tensor.raw
    return raw.ravel("K") if raw.flags.forc else raw


def _tally(task: _Task) -> list[tuple[str, Tally, bool]]:
    tree, results = load_tensors(task.path, task.storage).tree, []
    for name, part in task.pieces:
        tensor, tally = node_at(tree, name), Tally()
        rows = _rows(tensor)
        for chunk in chunks(rows[part], VALUES_AT_A_TIME):
            numbers = tensor.numbers(chunk)
            tally.add(np.abs(numbers) if numbers.dtype.kind == "c" else numbers)
        results.append((name, tally, part.stop >= len(rows)))
    return results
