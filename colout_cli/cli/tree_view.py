"""The structure of a tensor file, a line for each part."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from rich.table import Table
from rich.text import Text

from colout_cli.cli.terminal import number, shape_text, sparkline
from colout_cli.errors import counted, in_bytes
from colout_cli.reports.report import Node, Report, TensorInfo
from colout_cli.runtime.console import plain

MOST_LINES = 48
"""About how many lines a tree gets before it folds."""


class Columns(NamedTuple):
    digits: int
    shows_bytes: bool
    bins_per_bar: int

    def titles(self) -> list[Text]:
        names = ["shape", "dtype", *["bytes"] * self.shows_bytes, "range", "mean", "std", ""]
        return [Text(name, "dim") for name in names]

    def cells(self, info: TensorInfo) -> list[Text]:
        low, high, mean, std = (
            number(x, self.digits) for x in (info.min, info.max, info.mean, info.std)
        )
        texts = [shape_text(info.shape), info.dtype, *[in_bytes(info.bytes)] * self.shows_bytes]
        texts += [low if info.min == info.max else f"{low}…{high}", mean, std]
        bars = sparkline(info.histogram, self.bins_per_bar) if info.min != info.max else Text()
        return [*map(Text, texts), Text.assemble(bars, ("~" * info.histogram_sampled, "dim"))]


RICHEST_FIRST = [
    Columns(4, True, 1),
    Columns(3, True, 2),
    Columns(3, False, 2),
    Columns(2, False, 2),
    Columns(2, False, 4),
]


def tree_lines(report: Report, width: int) -> Iterator[Text]:
    assert report.structure is not None
    root, infos = report.structure, {info.name: info for info in report.tensors}
    rows = list(_folded(root.children, "", MOST_LINES) if root.children else [("", root)])
    if root.children and root.type not in ("dict", "list"):
        yield plain(f"  {root.type}", "magenta")
    names = [
        Text.assemble("  ", (guide, "dim"), plain(n.name or "(whole file)")) for guide, n in rows
    ]
    longest = max(len(name) for name, (_, n) in zip(names, rows, strict=True) if n.type != "fold")
    shown = [infos[node.path] for _, node in rows if node.type == "tensor"]
    tables = [_aligned([each.titles(), *map(each.cells, shown)]) for each in RICHEST_FIRST]
    spare = [width - 2 - max(map(len, table)) for table in tables]
    # Where names fit beside no table, long ones get lines of their own.
    choice = next(
        (at for need in (longest, 4) for at, left in enumerate(spare) if left >= need), -1
    )
    room, numbers = max(2, min(longest, spare[choice])), iter(tables[choice])

    def line(name: Text, rest: Text) -> Text:
        gap = " " * (room - len(name)) if len(name) <= room else "\n" + " " * room
        return Text.assemble(name, gap, "  ", rest)

    if shown:
        yield line(Text(), next(numbers))
    for name, (_, node) in zip(names, rows, strict=True):
        if node.type == "tensor":
            yield line(name, next(numbers))
            info = infos[node.path]
            if flaws := [
                f"{n:,} {kind}" for n, kind in ((info.nan, "NaN"), (info.inf, "Inf")) if n
            ]:
                yield line(Text(), Text(", ".join(flaws), "bold red"))
        elif node.type == "fold":
            yield Text.assemble(name, style="dim")
        else:
            detail, beside = _described(node), max(room, len(name))
            detail.truncate(max(12, width - beside - 2), overflow="ellipsis")
            yield Text.assemble(name, " " * (beside - len(name) + 2), detail)


def tree_footer(report: Report, table: Table) -> None:
    tensors = report.tensors
    devices = ", ".join(dict.fromkeys(info.device for info in tensors if info.device))
    values = sum(math.prod(info.shape) for info in tensors)
    size = in_bytes(sum(info.bytes for info in tensors))
    total = f"{counted(len(tensors), 'tensor')}, {counted(values, 'value')}, {size}"
    table.add_row("holds", plain(total + (f", saved from {devices}" if devices else "")))
    if any("complex" in info.dtype for info in tensors):
        table.add_row("", Text("statistics of complex tensors are of their magnitudes", "dim"))


def _aligned(rows: list[list[Text]]) -> list[Text]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        padded = (Text.assemble(c, " " * (w - len(c))) for c, w in zip(row, widths, strict=True))
        lines.append(Text("  ").join(padded))
        lines[-1].rstrip()
    return lines


def _described(node: Node) -> Text:
    if node.length is None:
        return plain(node.value)
    if node.type not in ("dict", "list"):
        return plain(node.type, "magenta")
    return plain(f"{node.type} of {node.length:,}  {node.value or ''}".strip(), "dim")


def _size(node: Node) -> int:
    return 1 + sum(map(_size, node.children))


def _folded(nodes: list[Node], indent: str, budget: int) -> Iterator[tuple[str, Node]]:
    """Each node with its tree guides, within about `budget` lines. Small parts get theirs first."""
    if len(nodes) > max(budget, 4):
        kept = max(3, budget - 1)
        hint = f"… {len(nodes) - kept:,} more: see --tensor NAME or --json"
        nodes = [*nodes[: kept - 1], Node(hint, "", "fold"), nodes[-1]]
    spare, shares = budget - len(nodes), {}
    parents = sorted((node for node in nodes if node.children), key=_size)
    for position, node in enumerate(parents):
        shares[node.path] = min(_size(node) - 1, max(0, spare) // (len(parents) - position))
        if node.type == "list":
            shares[node.path] = min(shares[node.path], 8 * (_size(node) // len(node.children)))
        spare -= shares[node.path]
    for node in nodes:
        last = node is nodes[-1]
        yield indent + ("└ " if last else "├ "), node
        if node.children and shares[node.path]:
            yield from _folded(node.children, indent + ("  " if last else "│ "), shares[node.path])
