"""What every rendering shares."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from colout_cli.errors import ColoutError
from colout_cli.runtime.console import console, plain

BARS = "▁▂▃▄▅▆▇█"


def print_json(result: Any, dict_factory: Callable[[Any], dict[str, Any]] = dict) -> None:
    print(json.dumps(asdict(result, dict_factory=dict_factory), default=str), flush=True)


def print_error(error: ColoutError) -> None:
    errors = console(stderr=True)
    first, *more = error.lines()
    errors.print(Text.assemble(("Error: ", "bold red"), plain(first)), soft_wrap=True)
    for line in more:
        errors.print(plain(line), soft_wrap=True)


def print_trimmed(out: Console, block: RenderableType) -> None:
    """Print without the blanks that fill a table's lines."""
    for segments in out.render_lines(block, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        out.print(line, soft_wrap=True)


def facts_table() -> Table:
    """Rows of a label and a value."""
    table = Table.grid(padding=(0, 2), pad_edge=True)
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    return table


def layout_rows(layout: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Where the splits and fields come from. That there are no labels is worth a line too."""
    for topic, reason in layout.items():
        yield f"{topic} from", reason
    if "labels" not in layout:
        yield "labels", "none found"


def sparkline(counts: Sequence[int], merge: int = 1) -> Text:
    """A histogram in one line. An empty bin is blank, so a rare value still shows."""
    counts = [sum(counts[at : at + merge]) for at in range(0, len(counts), merge)]
    top = max(counts, default=0)
    return Text("".join(BARS[count * 7 // top] if count else " " for count in counts), "cyan")


def number(value: float | None, digits: int = 4) -> str:
    if value is None:
        return "–"
    if isinstance(value, int) or 10**digits <= abs(value) + 0.5:
        return f"{value:,.0f}" if abs(value) < 1e9 else f"{value:.{digits}g}"
    return f"{value:.{digits}g}"


def shape_text(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape)) or "scalar"


def normalization_flags(mean: Sequence[float], std: Sequence[float]) -> str:
    """Ready to paste. A mean gets as many digits as its std needs."""

    def digits(centre: float, spread: float) -> int:
        return (
            min(12, 3 + len(f"{abs(centre) / spread:.0f}"))
            if spread and abs(centre) > 10 * spread
            else 4
        )

    means = ",".join(f"{m:.{digits(m, s)}g}" for m, s in zip(mean, std, strict=True))
    return f"--mean {means} --std {','.join(f'{s:.4g}' for s in std)}"
