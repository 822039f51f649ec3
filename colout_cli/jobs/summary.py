"""What a job read, left out and wrote."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from colout_cli.errors import counted
from colout_cli.fields import LABELS, TEXTS
from colout_cli.formats.record import OutputKind, Record, Skipped, StepEntry, skipped_entries
from colout_cli.jobs.job import Job
from colout_cli.ops.arrays import Array
from colout_cli.options.reading import LabelType
from colout_cli.pipeline.recipe import Recipe
from colout_cli.samples.table import Samples
from colout_cli.steps.colout import ColOut

Status = Literal["written", "up to date", "dry run"]


class Planned(NamedTuple):
    """What is known of an output before anything is written."""

    kind: OutputKind
    recipe: Recipe
    samples: Samples
    sizes: Array
    files: int
    bytes: int
    offered: Samples | None = None
    """The samples, and also those that --drop-last leaves out."""
    shapes: Sequence[list[int]] = ()
    order: str | None = None
    padding: float | None = None
    shares_draws: bool = False
    """Whether --per batch was given."""
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Summary:
    """It has the shape of the JSON that `--json` prints."""

    source: str
    output: str
    kind: OutputKind
    status: Status = "written"
    read: int = 0
    """With `copies`, it equals `samples`, `dropped` and the entries of `skipped` together."""
    unreadable_files: int = 0
    """Tensor files that were left out whole. Each counts as one in `read`."""
    copies: int = 0
    """The samples that --copies added."""
    samples: int = 0
    files: int = 0
    reused: int = 0
    """Files that an earlier run had already finished."""
    mended: list[str] = field(default_factory=list)
    """Files of an earlier run that were damaged, and are written again."""
    unchanged: int = 0
    """Images that this run copied byte for byte."""
    bytes: int = 0
    shapes: list[list[int]] = field(default_factory=list)
    """`N×C×H×W` of each shard or batch; the largest sides, where samples differ."""
    sizes: list[list[int]] = field(default_factory=list)
    """The smallest and the largest sample."""
    dtype: str | None = None
    classes: int = 0
    label_type: LabelType | None = None
    layout: dict[str, str] = field(default_factory=dict)
    """Where the splits and each field come from."""
    mean: list[float] | None = None
    std: list[float] | None = None
    steps: list[StepEntry] = field(default_factory=list)
    order: str | None = None
    padding: float | None = None
    bucketed_padding: float | None = None
    """The padding in bucket order with `bucketed_batch_size`, if that would be much less."""
    bucketed_batch_size: int | None = None
    dropped: int = 0
    missing_labels: int = 0
    missing_texts: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def summarize(job: Job, planned: Planned, record: Record, status: Status) -> Summary:
    """The summary, with the planned number of files and bytes."""
    source, sizes, areas = job.source, planned.sizes, planned.sizes.prod(axis=1)
    skipped = record.skipped or skipped_entries(source.unreadable)
    found, offered, written = (
        samples.only_readable().without_files(entry.key for entry in skipped)
        for samples in (source.samples, planned.offered or planned.samples, planned.samples)
    )
    has_label, has_text = (each.is_present(each.column(written)) for each in (LABELS, TEXTS))
    # What was left out is an image, which has a key, or a whole file of many samples.
    whole_files = {entry.key for entry in skipped}.difference(
        source.samples.keys if skipped else ()
    )
    return Summary(
        source=str(source.path),
        output=str(job.output),
        kind=planned.kind,
        status=status,
        read=len(found) + len(skipped),
        unreadable_files=len(whole_files),
        copies=int((offered.copies > 0).sum()),
        samples=len(written),
        files=planned.files,
        bytes=planned.bytes,
        shapes=list(planned.shapes),
        sizes=[sizes[areas.argmin()].tolist(), sizes[areas.argmax()].tolist()],
        dtype=planned.recipe.dtype,
        classes=0 if source.label_type == "float" else len(source.classes),
        label_type=source.label_type,
        layout=dict(source.reasons),
        mean=record.mean,
        std=record.std,
        steps=record.steps,
        order=planned.order,
        padding=planned.padding,
        dropped=len(offered) - len(written),
        missing_labels=int((~has_label).sum()) if source.labelled_by else 0,
        missing_texts=int((~has_text).sum()) if has_text.any() else 0,
        skipped=skipped,
        notes=[*source.notes, *_notes_on_steps(planned), *planned.notes],
    )


def _notes_on_steps(planned: Planned) -> list[str]:
    recipe, notes = planned.recipe, []
    if recipe.channels not in (None, "rgba") and (count := int(planned.samples.alpha.sum())):
        notes.append(f"{counted(count, 'image')} with alpha composited on white")
    has_colout = any(isinstance(step, ColOut) for step in recipe.steps)
    if (recipe.copies > 1 and not recipe.random_steps) or (planned.shares_draws and not has_colout):
        notes.append("No ColOut ran, so no samples or copies were cut: give --p-row")
    return notes
