"""Options that commands share. Each function is a group, and builds what it stands for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from colout_cli.errors import UsageError
from colout_cli.jobs.options import Run
from colout_cli.pipeline.settings import (
    Batching,
    Channels,
    Dtype,
    Edge,
    Order,
    Per,
    Preset,
    Settings,
)
from colout_cli.sources.options import MAX_IMAGE_PIXELS, ReadOptions

COLOUT, PIXELS, VALUES, BATCHES, PADDING = (
    "ColOut",
    "Size and channels",
    "Values",
    "Batches",
    "Padding",
)
READING, RUNNING, OUTPUT = "Reading the source", "Running", "Output"


def option(panel: str, help: str, metavar: str | None = None, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel, **more)


def switch(panel: str, help: str, name: str, *short: str) -> Any:
    return option(panel, help, " ", name, *short, show_default=False)


def output(help: str, metavar: str) -> Any:
    return option(OUTPUT, help, metavar, "--output", "-o")


Resize = Annotated[
    str | None,
    option(PIXELS, "224x224: exact. 64x: height. x512: width. 256: shorter side.", "SIZE"),
]
Overwrite = Annotated[bool, switch(OUTPUT, "Replace an output that colout wrote.", "--overwrite")]
SkipBad = Annotated[
    bool, switch(READING, "Leave out unreadable samples, and list them.", "--skip-bad")
]
Workers = Annotated[
    int | None, option(RUNNING, "Default: every usable core.", "N", min=1, max=4096)
]
Cluster = Annotated[
    str | None, option(RUNNING, "Run on the Dask scheduler at this address.", "ADDRESS")
]


@dataclass(frozen=True)
class Display:
    json: bool
    quiet: bool


def display(
    json: Annotated[bool, switch(OUTPUT, "Print the result as JSON.", "--json")] = False,
    quiet: Annotated[
        bool, switch(OUTPUT, "Print no progress and no summary.", "--quiet", "-q")
    ] = False,
) -> Display:
    return Display(json, quiet)


def reading(
    labels: Annotated[
        Path | None, option(READING, "A CSV or JSONL table of file_name and label or text.", "FILE")
    ] = None,
    masks: Annotated[
        Path | None, option(READING, "Segmentation masks, named like the images.", "DIR")
    ] = None,
    tensor: Annotated[
        str | None, option(READING, "The part of a tensor file to use.", "NAME")
    ] = None,
    layout: Annotated[
        str | None,
        option(
            READING, "NCHW, NHWC, NHW, CHW, HWC, HW, or a flat row's shape, like 1x28x28.", "AXES"
        ),
    ] = None,
    max_image_pixels: Annotated[
        int, option(READING, "Refuse larger images.", "N", min=1)
    ] = MAX_IMAGE_PIXELS,
) -> ReadOptions:
    return ReadOptions(**locals())


def shaping(
    p_row: Annotated[
        float | None,
        option(COLOUT, "Share of rows to drop, 0 to 1; 0.15 whenever ColOut runs.", "P"),
    ] = None,
    p_col: Annotated[
        float | None, option(COLOUT, "Share of columns to drop, likewise.", "P")
    ] = None,
    seed: Annotated[int, option(COLOUT, "With a sample's key, it fixes what is dropped.", "N")] = 0,
    resize: Resize = None,
    max_side: Annotated[
        int | None, option(PIXELS, "Shrink images whose longer side exceeds N.", "N")
    ] = None,
    crop: Annotated[str | None, option(PIXELS, "Centre crop, after resizing.", "HxW")] = None,
    channels: Annotated[
        Channels | None,
        option(
            PIXELS, "auto, the default, gives tensors 1 channel if all images are grey, else 3."
        ),
    ] = None,
    invert: Annotated[
        bool, switch(PIXELS, "Light ink on dark, for text lines.", "--invert")
    ] = False,
    like: Annotated[
        Path | None,
        option(
            PIXELS,
            "Reuse an earlier output's classes, size, channels and values, without its ColOut.",
            "OUTPUT",
        ),
    ] = None,
) -> Settings:
    return Settings(**locals())


def processing(
    base: Annotated[Settings, shaping],
    copies: Annotated[int, option(COLOUT, "Differently cut copies of each sample.", "N")] = 1,
    no_colout: Annotated[bool, switch(COLOUT, "Drop nothing.", "--no-colout")] = False,
    normalize: Annotated[
        Preset | None, option(VALUES, "A preset's mean and std, or the source's own.")
    ] = None,
    mean: Annotated[str | None, option(VALUES, "One value, or one a channel.", "M,M,M")] = None,
    std: Annotated[str | None, option(VALUES, "Goes with --mean.", "S,S,S")] = None,
    dtype: Annotated[
        Dtype | None,
        option(
            VALUES,
            "uint8, uint16, float32, float16 or bfloat16. "
            "Default: the source's, or float32 once normalized.",
            "TYPE",
        ),
    ] = None,
) -> Settings:
    values: dict[str, Any] = {"mean": _numbers(mean, "--mean"), "std": _numbers(std, "--std")}
    values |= {
        "copies": copies,
        "colout": False if no_colout else None,
        "normalize": normalize,
        "dtype": dtype,
    }
    return Settings(**vars(base) | values)


def batching(
    batch_size: Annotated[
        int | None, option(BATCHES, "Write a folder of batches of N samples.", "N")
    ] = None,
    max_pixels: Annotated[
        int | None, option(BATCHES, "Write batches of at most this padded N·H·W.", "N")
    ] = None,
    order: Annotated[
        Order | None, option(BATCHES, "Default: input for one batch, bucket for several.")
    ] = None,
    widest_first: Annotated[
        bool, switch(BATCHES, "Sort each batch by width.", "--widest-first")
    ] = False,
    drop_last: Annotated[
        bool, switch(BATCHES, "Leave out a short last batch.", "--drop-last")
    ] = False,
    per: Annotated[
        Per, option(COLOUT, "batch: all images of a batch lose the same lines.")
    ] = "sample",
    pad: Annotated[
        bool,
        switch(
            PADDING, "Pad to the batch's largest size. Every --pad-… option implies it.", "--pad"
        ),
    ] = False,
    pad_value: Annotated[
        float | None, option(PADDING, "In the output's units. Default: 0.", "X")
    ] = None,
    mask_pad_value: Annotated[int | None, option(PADDING, "Default: 255.", "ID")] = None,
    pad_side: Annotated[Edge | None, option(PADDING, "Default: end, the bottom and right.")] = None,
    pad_multiple: Annotated[
        int | None, option(PADDING, "Round the size up to a multiple of N.", "N")
    ] = None,
    pad_to: Annotated[
        str | None, option(PADDING, "One fixed size; 64x or x512 fix one axis.", "HxW")
    ] = None,
    truncate: Annotated[
        Edge | None,
        option(PADDING, "What to cut from images over --pad-to; center keeps the middle."),
    ] = None,
    pad_mask: Annotated[
        bool, switch(PADDING, "Also store where the padding is.", "--pad-mask")
    ] = False,
) -> Batching:
    return Batching(**locals())


def running(
    device: Annotated[str, option(RUNNING, "cpu, cuda, cuda:N or mps.", "NAME")] = "cpu",
    workers: Workers = None,
    cluster: Cluster = None,
    skip_bad: SkipBad = False,
    overwrite: Overwrite = False,
    dry_run: Annotated[
        bool, switch(OUTPUT, "Print the plan, and write nothing.", "--dry-run")
    ] = False,
) -> Run:
    return Run(**locals())


def _numbers(text: str | None, name: str) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.strip("[]() ").split(",")]
    except ValueError:
        raise UsageError(
            f"{name} {text} is not a list of numbers.", "Write it like 0.5,0.5,0.5."
        ) from None
