"""The structure of a tensor file, a line for each part."""

from collections.abc import Iterator

from rich.table import Table
from rich.text import Text

from colout_cli.cli.terminal import number, plain, shape_text, sparkline
from colout_cli.errors import counted, in_bytes
from colout_cli.reports.report import Node, Report, TensorInfo

MOST_LINES = 48
"""About how many lines a tree gets before it folds."""
WIDE = 110


def tree_lines(report: Report, width: int) -> Iterator[Text]:
    assert report.structure is not None
    infos = {info.name: info for info in report.tensors}
    root = report.structure
    rows = list(_folded(root.children, "", MOST_LINES) if root.children else [("", root)])
    if root.children and root.type not in ("dict", "list"):
        yield plain(f"  {root.type}", "magenta")
    names = [
        Text.assemble((guide, "dim"), plain(node.name or "(whole file)")) for guide, node in rows
    ]
    cells = {
        node.path: _cells(infos[node.path], width) for _, node in rows if node.type == "tensor"
    }
    header = [Text(title, "dim") for title in _titles(width)]
    widths = [max(len(row[at]) for row in (header, *cells.values())) for at in range(len(header))]
    room = max(4, min(max(map(len, names)), width - sum(widths) - 2 * len(widths) - 2))

    def line(name: Text, rest: list[Text]) -> Text:
        if len(name) > room:  # a long name gets a line of its own
            name = Text.assemble(name, "\n", " " * (room + 2))
        else:
            name = Text.assemble(name, " " * (room - len(name)))
        return Text("  ").join([Text(""), name, *rest])

    def aligned(row: list[Text]) -> list[Text]:
        return [
            Text.assemble(cell, " " * (size - len(cell)))
            for cell, size in zip(row, widths, strict=False)
        ] + row[len(widths) :]

    if cells:
        yield line(Text(""), aligned(header))
    for name, (_, node) in zip(names, rows, strict=True):
        if node.type == "tensor":
            yield line(name, aligned(cells[node.path]))
            info = infos[node.path]
            if flaws := [
                f"{n:,} {word}" for n, word in ((info.nan, "NaN"), (info.inf, "Inf")) if n
            ]:
                yield line(Text(""), [Text(", ".join(flaws), "bold red")])
        elif node.type == "fold":
            yield Text.assemble("  ", name, style="dim")
        else:
            detail = _described(node, infos)
            detail.truncate(max(20, width - room - 4), overflow="ellipsis")
            yield line(name, [detail])


def tree_footer(report: Report, table: Table) -> None:
    tensors = report.tensors
    devices = ", ".join(dict.fromkeys(info.device for info in tensors if info.device))
    values = sum(_numel(info) for info in tensors)
    total = f"{counted(len(tensors), 'tensor')}, {counted(values, 'value')}, {in_bytes(sum(i.bytes for i in tensors))}"
    table.add_row("holds", plain(total + (f", saved from {devices}" if devices else "")))
    if any("complex" in info.dtype for info in tensors):
        table.add_row("", Text("statistics of complex tensors are of their magnitudes", "dim"))


def _titles(width: int) -> list[str]:
    wide = width >= WIDE
    return ["shape", "dtype", *["bytes"] * wide, "range", "mean", "std", ""]


def _cells(info: TensorInfo, width: int) -> list[Text]:
    wide = width >= WIDE
    digits = 4 if wide else 3
    span = "–" if info.min is None else f"{number(info.min, digits)}…{number(info.max, digits)}"
    bars = sparkline(info.histogram, 1 if wide else 2) if info.min != info.max else Text("")
    texts = [shape_text(info.shape), info.dtype, *[in_bytes(info.bytes)] * wide, span]
    texts += [number(info.mean, digits), number(info.std, digits)]
    return [*map(Text, texts), Text.assemble(bars, ("~" * info.histogram_sampled, "dim"))]


def _described(node: Node, infos: dict[str, TensorInfo]) -> Text:
    if node.length is None:
        return plain(node.value)
    if node.type not in ("dict", "list"):
        return plain(node.type, "magenta")
    return plain(f"{node.type} of {node.length:,}  {node.value or ''}".strip(), "dim")


def _numel(info: TensorInfo) -> int:
    count = 1
    for length in info.shape:
        count *= length
    return count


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
