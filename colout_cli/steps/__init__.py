"""What can be done to a sample. Each kind of step is one file here."""

from colout_cli.formats.record import StepEntry
from colout_cli.steps.channels import Channels
from colout_cli.steps.colout import ColOut
from colout_cli.steps.crop import Crop, RandomCrop
from colout_cli.steps.dtype import Dtype
from colout_cli.steps.flip import Flip
from colout_cli.steps.invert import Invert
from colout_cli.steps.normalize import Normalize
from colout_cli.steps.random_resized_crop import RandomResizedCrop
from colout_cli.steps.resize import Cover, Fit, MaxSide, Resize
from colout_cli.steps.step import Step, UnknownStep
from colout_cli.steps.transform import Transform
from colout_cli.steps.truncate import Truncate

STEPS: list[type[Step]] = [
    Channels,
    Resize,
    MaxSide,
    Fit,
    Cover,
    Crop,
    RandomResizedCrop,
    Invert,
    RandomCrop,
    Flip,
    Transform,
    ColOut,
    Normalize,
    Dtype,
    Truncate,
]
"""The steps run in this order."""


def step_from_entry(entry: StepEntry) -> Step:
    """The step that a record's entry stands for. One of a later release raises `UnknownStep`."""
    for kind in STEPS:
        if kind.name == entry["step"]:
            return kind.from_entry(entry)
    raise UnknownStep(f"`{entry['step']}`")


def steps_in_words(entries: list[StepEntry]) -> str:
    """`resize 256 → crop 224x224`, for a summary or a report."""

    def in_words(entry: StepEntry) -> str:
        try:
            return step_from_entry(entry).in_words()
        except UnknownStep:
            return str(entry["step"]).replace("_", " ")

    return " → ".join(map(in_words, entries))
