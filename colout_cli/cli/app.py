"""The commands. Their work is imported lazily, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from colout_cli.cli.command import Subset, command
from colout_cli.options.batching import Batching
from colout_cli.options.group import OUTPUT, READING, Flag
from colout_cli.options.reading import ReadOptions
from colout_cli.options.running import Display, RunOptions
from colout_cli.options.settings import Format, Settings
from colout_cli.version import __version__
lazy from colout_cli.cli.report_view import print_reports
lazy from colout_cli.cli.summary_view import print_summary, print_warnings
lazy from colout_cli.cli.terminal import print_json
lazy from colout_cli.jobs.augment import augment as run_augment
lazy from colout_cli.jobs.augment import with_default_colout
lazy from colout_cli.jobs.collate import collate as run_collate
lazy from colout_cli.jobs.collate import output_path
lazy from colout_cli.jobs.download import download as run_download
lazy from colout_cli.jobs.job import Job
lazy from colout_cli.jobs.preview import preview as run_preview
lazy from colout_cli.jobs.summary import Summary
lazy from colout_cli.reports.inspection import inspect as run_inspect
lazy from colout_cli.reports.report import json_object
lazy from colout_cli.runtime.console import console, plain
lazy from colout_cli.runtime.meter import showing_progress
lazy from colout_cli.runtime.start import start_workers

SourcePath = Annotated[
    Path,
    typer.Argument(
        metavar="SOURCE", help="An image, a tensor file, a folder of either, or an earlier output."
    ),
]
VALUE_OPTIONS = ("normalize", "mean", "std", "dtype")


def output_flag(help: str, metavar: str) -> Flag:
    return Flag(OUTPUT, help, metavar, short="-o")


def examples(*lines: str) -> str:
    return "\n\n".join(["Examples:", *(f"colout {line}" for line in lines)])


app = typer.Typer(
    name="colout",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
    epilog=examples("augment ./imgs --p-row 0.15", "collate --pad", "inspect batch.pt"),
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"colout {__version__}")
        raise typer.Exit


@app.callback()
def colout(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Drop random rows and columns from images, collate padded batches, and inspect them."""


@app.command(
    rich_help_panel="Prepare",
    epilog=examples(
        "augment ./imgs --p-row 0.15",
        "augment ./imgs --max-side 512 --copies 4 -o more",
        "augment data/MNIST/train --normalize mnist",
    ),
)
@command
def augment(
    source: SourcePath,
    settings: Settings,
    reading: ReadOptions,
    run: RunOptions,
    display: Display,
    output: Annotated[Path, output_flag("The folder to write.", "DIR")] = Path("augmented"),
    format: Annotated[
        Format | None,
        Flag(OUTPUT, "Default: images stay images; tensors and normalized values become shards."),
    ] = None,
    quality: Annotated[
        int | None,
        Flag(
            OUTPUT, "Of JPEG. Default: 95, and unchanged images are copied.", "N", least=1, most=100
        ),
    ] = None,
    shard_size: Annotated[
        int | None,
        Flag(OUTPUT, "Samples a shard. Default: about 64 MB.", "N", least=1, most=1 << 31),
    ] = None,
) -> None:
    """Apply ColOut to a source, and write an image folder or shards."""
    with showing_progress(display.quiet) as progress:
        job = Job.open(source, output, reading, with_default_colout(settings), run, progress)
        summary = run_augment(job, format, quality, shard_size)
    _show(summary, display)


@app.command(
    rich_help_panel="Prepare",
    epilog=examples(
        "collate --pad",
        "collate ./imgs --p-row 0.15 --normalize imagenet --pad --batch-size 32",
        "collate ./lines --resize 64x --channels gray --invert --pad --batch-size 16",
    ),
)
@command
def collate(
    *,
    source: SourcePath = Path("augmented"),
    batching: Batching,
    settings: Settings,
    reading: ReadOptions,
    run: RunOptions,
    display: Display,
    output: Annotated[
        str | None, output_flag("Default: batch.pt, or batches for several.", "PATH")
    ] = None,
) -> None:
    """Stack a source into .pt batches; with --p-row or --p-col, ColOut too."""
    with showing_progress(display.quiet) as progress:
        job = Job.open(source, output_path(output, batching), reading, settings, run, progress)
        summary = run_collate(job, batching)
    _show(summary, display)


@app.command(
    rich_help_panel="Understand",
    epilog=examples(
        "inspect batch.pt",
        "inspect ./imgs augmented",
        "inspect model.ckpt --tensor state_dict",
        "inspect ./imgs --check --json",
    ),
)
@command
def inspect(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH", help="Any source or tensor file, checkpoints too."),
    ],
    reading: ReadOptions,
    display: Display,
    run: Annotated[RunOptions, Subset(only=("workers", "cluster"))],
    check: Annotated[bool, Flag(OUTPUT, "Exit 1 on any problem.")] = False,
) -> None:
    """Report shapes, statistics and problems. No code from a file is run."""
    with showing_progress(display.quiet) as progress:
        workers = start_workers(run, progress)
        reports = [run_inspect(path, reading, workers) for path in paths]
    if display.json:
        for report in reports:
            print_json(report, json_object)
    else:
        print_reports(reports)
    if any(report.kind == "unreadable" or (check and report.problems) for report in reports):
        raise typer.Exit(1)


@app.command(
    rich_help_panel="Understand",
    epilog=examples("preview batch.pt", "preview ./imgs --p-row 0.3 --count 6"),
)
@command
def preview(
    source: SourcePath,
    settings: Annotated[Settings, Subset(without=("copies", "no_colout", *VALUE_OPTIONS))],
    reading: ReadOptions,
    run: Annotated[RunOptions, Subset(only=("skip_bad", "overwrite"))],
    display: Display,
    output: Annotated[Path, output_flag("The PNG file to write.", "FILE")] = Path("preview.png"),
    count: Annotated[
        int, Flag(OUTPUT, "Samples to show, spread over the source.", "N", least=1, most=500)
    ] = 24,
) -> None:
    """Draw a contact sheet; with --p-row or --p-col, what ColOut drops."""
    with showing_progress(display.quiet) as progress:
        summary = run_preview(Job.open(source, output, reading, settings, run, progress), count)
    _show(summary, display)


@app.command(
    rich_help_panel="Prepare",
    epilog=examples(
        "download",
        "download fashion-mnist --split test --format png",
        "download --mirror ./archives",
    ),
)
@command
def download(
    *,
    dataset: Annotated[
        Literal["mnist", "fashion-mnist", "kmnist"],
        typer.Argument(metavar="DATASET", help="mnist, fashion-mnist or kmnist."),
    ] = "mnist",
    display: Display,
    output: Annotated[Path, output_flag("The folder that holds datasets.", "DIR")] = Path("data"),
    split: Annotated[Literal["train", "test", "all"], Flag(OUTPUT, "Which to write.")] = "all",
    format: Annotated[
        Literal["pt", "png"], Flag(OUTPUT, "Shards, or class folders of images.")
    ] = "pt",
    settings: Annotated[Settings, Subset(only=("resize",))],
    mirror: Annotated[
        list[str] | None,
        Flag(
            READING, "Instead of the built-in mirrors. Repeat it to try several.", "URL_OR_FOLDER"
        ),
    ] = None,
    timeout: Annotated[
        float, Flag(READING, "How long a mirror may stall.", "SECONDS", least=0.01, most=86400)
    ] = 15,
    run: Annotated[RunOptions, Subset(only=("workers", "overwrite"))],
) -> None:
    """Fetch and verify MNIST or a relative, and write labelled shards."""
    with showing_progress(display.quiet) as progress:
        splits = ["train", "test"] if split == "all" else [split]
        result = run_download(
            dataset, output, splits, mirror or [], timeout, settings, format, run, progress
        )
    if display.json:
        print_json(result)
        return
    if not display.quiet:
        console().print(
            plain(f"Verified 4 archives in {result.raw}; fetched {len(result.fetched)}"),
            soft_wrap=True,
        )
    for summary in result.splits.values():
        _show(summary, display)


def _show(summary: Summary, display: Display) -> None:
    if display.json:
        print_json(summary)
    elif display.quiet and summary.status != "dry run":
        print_warnings(summary)
    else:
        print_summary(summary)
