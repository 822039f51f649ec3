"""`inspect`'s reports, for a person to read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, groupby

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from colout_cli.cli.terminal import (
    facts_table,
    layout_rows,
    normalization_flags,
    number,
    print_trimmed,
    shape_text,
    sparkline,
)
from colout_cli.cli.tree_view import tree_footer, tree_lines
from colout_cli.errors import counted, in_bytes, some
from colout_cli.layout.words import is_train
from colout_cli.reports.report import Dataset, Finding, Report, Spread
from colout_cli.runtime.console import console, plain
lazy from colout_cli.steps import steps_in_words

MOST_CLASSES = 12
MOST_OF_A_KIND = 4
COLUMNS_AT_ONCE = 4
ABOUT_THE_SOURCE = ("note", "ambiguous", "unmasked")


def print_reports(reports: list[Report]) -> None:
    out = console()
    for index, report in enumerate(reports):
        if index:
            out.print()
        _print_report(out, report, in_full=sum(bool(each.samples) for each in reports) < 2)
    datasets = [(report.path, report) for report in reports if report.samples]
    if len(datasets) > 1:
        _print_side_by_side(out, "Side by side", datasets)


def _print_report(out: Console, report: Report, in_full: bool) -> None:
    kind = report.kind if report.kind != "tensors" or not report.format else f"{report.format} file"
    facts = [kind, *([counted(report.samples, "sample")] if report.samples else [])]
    facts += [in_bytes(report.bytes)] * bool(report.bytes)
    out.print(
        Text.assemble(plain(report.path, "bold"), "  ", plain(" · ".join(facts), "dim")),
        soft_wrap=True,
    )
    if report.structure:
        out.print()
        for line in tree_lines(report, out.width):
            line.rstrip()
            out.print(line, soft_wrap=True)
    table = _facts(report, in_full)
    if table.row_count:
        out.print()
        print_trimmed(out, table)
    if report.samples and in_full:
        _section(out, "Sizes", _sizes(report))
        _print_channels(out, report)
        counts = {} if report.splits else _by_name(report, int)  # Splits show theirs side by side.
        for title, values in counts.items():
            _section(out, title.capitalize(), _bars(values, "{:,}".format))
        for title, values in _by_name(report, float).items():
            _section(out, title.capitalize(), _bars(values, "{:.1%}".format))
    if report.splits:
        _print_side_by_side(out, "Splits", list(report.splits.items()))
    out.print()
    _print_findings(out, report)


def _section(out: Console, title: str, body: RenderableType) -> None:
    out.print()
    out.print(Text(title, "bold"))
    print_trimmed(out, Padding(body, (0, 0, 0, 2), expand=False))


def _columns(*titles: str, right: range = range(0)) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim", show_header=any(titles))
    for at, title in enumerate(titles):
        table.add_column(plain(title), justify="right" if at in right else "left", overflow="fold")
    return table


def _facts(report: Report, in_full: bool) -> Table:
    table = facts_table()
    if report.structure:
        tree_footer(report, table)
    if report.samples and in_full and not report.structure:
        table.add_row("formats", plain(_counts(report.formats)))
        table.add_row("dtypes", plain(_counts(report.dtypes)))
        table.add_row("channels", plain(_counts(report.channel_counts, "{1:,} with {0}")))
    if report.files and not report.structure:
        shapes = [shape_text(f["shape"]) if f["shape"] else "unequal sizes" for f in report.files]
        table.add_row("files", plain(f"{len(shapes):,}: {some(list(dict.fromkeys(shapes)))}"))
    if report.padding is not None and report.kind != "shards":
        table.add_row("padding", f"{report.padding:.1%}, left out of the statistics")
    for _, title, value in report.facts:
        if isinstance(value, int) and value:
            table.add_row(title, counted(value, "sample"))
    for title, reason in layout_rows(report.layout) if report.samples else ():
        table.add_row(title, plain(reason))
    if report.steps:
        table.add_row("steps", plain(steps_in_words(report.steps)))
    if any(values.histogram_sampled for values in (*report.tensors, *report.channels)):
        table.add_row("~", Text("histogram from a sample; every number is exact", "dim"))
    return table


def _counts(counts: Mapping[str, int], template: str = "{1:,} {0}") -> str:
    return (
        next(iter(counts))
        if len(counts) == 1
        else ", ".join(template.format(*e) for e in counts.items())
    )


def _by_name(data: Dataset, kind: type) -> dict[str, Mapping[str, float]]:
    """The facts that are counts by name (`int`) or shares by name (`float`), by their titles."""
    tables = {title: value for _, title, value in data.facts if value and isinstance(value, dict)}
    return {title: t for title, t in tables.items() if isinstance(next(iter(t.values())), kind)}


def _spreads(data: Dataset) -> dict[str, Spread | None]:
    own = {"height": data.height, "width": data.width, "aspect": data.aspect}
    return own | {title: value for _, title, value in data.facts if isinstance(value, Spread)}


def _sizes(data: Dataset) -> Table:
    table = _columns("", "min", "median", "max", "", right=range(1, 4))
    for name, spread in _spreads(data).items():
        if spread:
            ends = (
                number(x, 3 if name == "aspect" else 6)
                for x in (spread.min, spread.median, spread.max)
            )
            table.add_row(
                name, *ends, sparkline(spread.histogram) if spread.min < spread.max else ""
            )
    return table


def _print_channels(out: Console, report: Report) -> None:
    table = _columns("", "mean", "std", "min", "max", "", right=range(1, 5))
    names = {1: ["gray"], 3: ["red", "green", "blue"]}.get(len(report.channels))
    for at, channel in enumerate(report.channels[:16]):
        numbers = map(number, (channel.mean, channel.std, channel.min, channel.max))
        bars = Text.assemble(sparkline(channel.histogram), ("~" * channel.histogram_sampled, "dim"))
        table.add_row(names[at] if names else str(at), *numbers, bars)
    if len(report.channels) > 16:
        table.add_row(Text(f"… {len(report.channels) - 16} more", "dim"))
    _section(out, "Channels", table)
    train = next((name for name in report.splits if is_train(name)), None)
    channels = (report.splits[train] if train else report).channels
    means = [channel.mean for channel in channels if channel.mean is not None]
    stds = [channel.std for channel in channels if channel.std]
    if (
        channels
        and len(means) == len(stds) == len(channels)
        and not any(s["step"] == "normalize" for s in report.steps)
    ):
        flags = Text.assemble("  ", (normalization_flags(means, stds), "green"))
        out.print(Text.assemble(flags, (f"  (of {train})" if train else "", "dim")), soft_wrap=True)


def _bars(counts: Mapping[str, float], show: Callable[[float], str]) -> Table:
    """Bars in the classes' order; of too many, the largest and the smallest."""
    table, top = _columns("", "", "", right=range(1, 2)), max(counts.values()) or 1
    rows: list[tuple[str, float] | None] = list(counts.items())
    if len(rows) > MOST_CLASSES:
        ranked = sorted(counts.items(), key=lambda item: -item[1])
        rows = [*ranked[: MOST_CLASSES - 4], None, *ranked[-3:]]
    for row in rows:
        if row is None:
            table.add_row(Text(f"… {len(counts) - len(rows) + 1:,} more", "dim"))
        else:
            bar = "▇" * round(24 * row[1] / top) or "▏" * (row[1] > 0)
            table.add_row(plain(row[0]), show(row[1]), Text(bar, "cyan"))
    return table


def _print_side_by_side(out: Console, title: str, datasets: Sequence[tuple[str, Dataset]]) -> None:
    for start in range(0, len(datasets), COLUMNS_AT_ONCE):
        names, group = zip(*datasets[start : start + COLUMNS_AT_ONCE], strict=True)
        table = _columns("", *names)
        for label, cells in _compared(list(group)):
            if any(cells):
                table.add_row(plain(label, "dim"), *map(plain, cells))
        _section(out, title, table)


def _compared(group: list[Dataset]) -> Iterator[tuple[str, list[str]]]:
    def span(spread: Spread | None) -> str:
        return (
            "–".join(dict.fromkeys(number(x, 3) for x in (spread.min, spread.max)))
            if spread
            else ""
        )

    yield "samples", [f"{data.samples:,}" for data in group]
    yield "format", [_counts(data.formats) for data in group]
    yield "dtype", [_counts(data.dtypes) for data in group]
    spreads = [_spreads(data) for data in group]
    for title in dict.fromkeys(chain(*spreads)):
        yield title, [span(each.get(title)) for each in spreads]
    for name in ("mean", "std", "min", "max"):
        yield (
            name,
            [" ".join(number(getattr(c, name), 3) for c in data.channels[:8]) for data in group],
        )
    paddings = [getattr(data, "padding", None) for data in group]
    yield "padding", [f"{share:.1%}" if share else "" for share in paddings]
    counted_facts = [_by_name(data, int) for data in group]
    for title in dict.fromkeys(chain(*counted_facts)):
        tables = [each.get(title, {}) for each in counted_facts]
        yield title, [f"{sum(map(bool, table.values())):,}" for table in tables]
        for name in list(dict.fromkeys(chain(*tables)))[:MOST_CLASSES]:
            yield f"  {name}", [f"{table.get(name, 0):,}" for table in tables]


def _print_findings(out: Console, report: Report) -> None:
    if not report.problems:
        out.print(Text("✓ No problems", "green"))
    for findings, noun, style in (
        (report.problems, "problem", "red"),
        (report.notes, "note", "yellow"),
    ):
        if findings:
            out.print(Text(counted(len(findings), noun), f"bold {style}"))
            table = facts_table()
            for kind, same in groupby(sorted(findings, key=lambda f: f.kind), lambda f: f.kind):
                for at, line in enumerate(_finding_lines(list(same))):
                    table.add_row(Text("" if at else kind, f"not dim {style}"), line)
            print_trimmed(out, table)


def _finding_lines(findings: list[Finding]) -> Iterator[Text]:
    shown = findings[:MOST_OF_A_KIND]
    for finding in shown:
        where = (
            [] if finding.kind in ABOUT_THE_SOURCE else [plain(finding.where, "bold"), Text(": ")]
        )
        yield Text.assemble(*where, plain(finding.message))
    if len(findings) > len(shown):
        yield Text(f"… {len(findings) - len(shown):,} more; --json lists all", "dim")
    for fix in dict.fromkeys(finding.fix for finding in shown):
        yield from (plain(line, "dim") for line in filter(None, fix.split("\n")))
