"""The summary that ends a run."""

from collections.abc import Iterator

from rich.text import Text

from colout_cli.cli.terminal import (
    facts_table,
    layout_rows,
    normalization_flags,
    print_trimmed,
    shape_text,
)
from colout_cli.errors import counted, in_bytes, some
from colout_cli.jobs.summary import Summary
from colout_cli.runtime.console import console, plain
from colout_cli.steps import steps_in_words

MOST_SKIPPED = 10
_FILE_NOUNS = {"shards": "shard", "batches": "batch"}


def print_summary(summary: Summary) -> None:
    out = console()
    out.print(_headline(summary), soft_wrap=True)
    table = facts_table()
    for label, value in _facts(summary):
        table.add_row(label, plain(value, "yellow" if label in ("left out", "note") else ""))
    print_trimmed(out, table)


def print_warnings(summary: Summary) -> None:
    """What a run without a summary must still say."""
    for label, value in _left_out(summary):
        console(stderr=True).print(plain(f"Warning: {label}: {value}"), soft_wrap=True)


def _headline(summary: Summary) -> Text:
    what = counted(summary.samples, "image" if summary.kind == "images" else "sample")
    if noun := _FILE_NOUNS.get(summary.kind):
        what += f" in {counted(summary.files, noun)}"
    output, size = plain(summary.output, "bold"), in_bytes(summary.bytes)
    if summary.status == "up to date":
        return Text.assemble(("✓ ", "green"), output, f" is up to date: {what}, {size}")
    if summary.status == "dry run":
        return Text.assemble(
            ("Dry run: ", "cyan"), f"would write {what} to ", output, f", about {size}"
        )
    return Text.assemble(("✓ ", "green"), f"Wrote {what} to ", output, f", {size}")


def _facts(summary: Summary) -> Iterator[tuple[str, str]]:
    classes = f" in {counted(summary.classes, 'class')}" if summary.classes else ""
    files = summary.unreadable_files
    besides = f" and {counted(files, 'unreadable file')}" if files else ""
    yield (
        "read",
        f"{counted(summary.read - files, 'sample')}{classes}{besides} from {summary.source}",
    )
    yield from layout_rows(summary.layout)
    if summary.copies:
        yield "copies", f"{summary.copies:,} more"
    if summary.steps:
        yield "steps", steps_in_words(summary.steps)
    if summary.mean and summary.std:
        yield "normalized", normalization_flags(summary.mean, summary.std)
    yield "sizes", " to ".join(dict.fromkeys(map(shape_text, summary.sizes)))
    if shapes := summary.shapes:
        largest = max(shapes, key=lambda shape: shape[0] * shape[2] * shape[3])
        equal = all(shape == largest for shape in shapes) and (
            summary.order or summary.sizes[0] == summary.sizes[1]
        )
        yield "shape", f"{'' if equal else 'up to '}{shape_text(largest)} {summary.dtype}"
    if summary.order:
        yield "order", summary.order
    if summary.padding is not None:
        advice = ""
        if summary.bucketed_padding is not None:
            size = f" --batch-size {summary.bucketed_batch_size}" if summary.kind == "batch" else ""
            advice = f"; --order bucket{size} would make it {summary.bucketed_padding:.0%}"
        yield "padding", f"{summary.padding:.0%}{advice}"
    if summary.unchanged:
        yield "copied", f"{counted(summary.unchanged, 'image')} that no step changes, byte for byte"
    if summary.reused:
        yield "resumed", f"{counted(summary.reused, 'file')} already there"
    if summary.mended:
        yield "mended", f"{counted(len(summary.mended), 'damaged file')}: {some(summary.mended)}"
    yield from _left_out(summary)


def _left_out(summary: Summary) -> Iterator[tuple[str, str]]:
    if summary.dropped:
        yield (
            "left out",
            f"{counted(summary.dropped, 'sample')} of a short last batch (--drop-last)",
        )
    for entry in summary.skipped[:MOST_SKIPPED]:
        yield "left out", f"{entry.key}: {entry.cause}"
    if (more := len(summary.skipped) - MOST_SKIPPED) > 0:
        yield (
            "left out",
            f"{more:,} more unreadable ones, which --json and the output's record list",
        )
    for count, what in ((summary.missing_labels, "label"), (summary.missing_texts, "text")):
        if count:
            yield "note", f"{counted(count, 'sample')} without a {what}"
    for note in summary.notes:
        yield "note", note
