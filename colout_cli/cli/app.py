"""The commands. Each imports its work when it runs, so that `--help` is quick."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from colout_cli.cli import options
from colout_cli.cli.options import OUTPUT, READING, Display, option, switch
from colout_cli.cli.plumbing import command
from colout_cli.jobs.options import Run
from colout_cli.pipeline.settings import Batching, Format, Settings
from colout_cli.sources.options import ReadOptions
from colout_cli.version import __version__

if TYPE_CHECKING:
    from colout_cli.jobs.summary import Summary

SourcePath = Annotated[
    Path,
    typer.Argument(
        metavar="SOURCE", help="An image, a tensor file, a folder of either, or an earlier output."
    ),
]
Processing = Annotated[Settings, options.processing]
Reading = Annotated[ReadOptions, options.reading]
Running = Annotated[Run, options.running]
Showing = Annotated[Display, options.display]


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
    settings: Processing,
    reading: Reading,
    run: Running,
    display: Showing,
    output: Annotated[Path, options.output("The folder to write.", "DIR")] = Path("augmented"),
    format: Annotated[
        Format | None,
        option(OUTPUT, "Default: images stay images; tensors and normalized values become shards."),
    ] = None,
    quality: Annotated[
        int | None,
        option(
            OUTPUT, "Of JPEG. Default: 95, and unchanged images are copied.", "N", min=1, max=100
        ),
    ] = None,
    shard_size: Annotated[
        int | None,
        option(OUTPUT, "Samples a shard. Default: about 64 MB.", "N", min=1, max=1 << 31),
    ] = None,
) -> None:
    """Apply ColOut to a source, and write an image folder or shards."""
    from colout_cli.cli.progress import showing_progress
    from colout_cli.jobs.augment import augment
    from colout_cli.jobs.job import Job

    settings = replace(settings, colout=settings.colout is None)
    with showing_progress(display.quiet) as progress:
        job = Job.open(source, output, reading, settings, replace(run, progress=progress))
        summary = augment(job, format, quality, shard_size)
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
    batching: Annotated[Batching, options.batching],
    settings: Processing,
    reading: Reading,
    run: Running,
    display: Showing,
    output: Annotated[
        str | None, options.output("Default: batch.pt, or batches for several.", "PATH")
    ] = None,
) -> None:
    """Stack a source into .pt batches; with --p-row or --p-col, ColOut too."""
    from colout_cli.cli.progress import showing_progress
    from colout_cli.jobs.collate import collate, output_path
    from colout_cli.jobs.job import Job

    with showing_progress(display.quiet) as progress:
        run = replace(run, progress=progress)
        summary = collate(
            Job.open(source, output_path(output, batching), reading, settings, run), batching
        )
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
        typer.Argument(metavar="PATH...", help="Any source or tensor file, checkpoints too."),
    ],
    reading: Reading,
    display: Showing,
    check: Annotated[bool, switch(OUTPUT, "Exit 1 on any problem.", "--check")] = False,
    workers: options.Workers = None,
    cluster: options.Cluster = None,
) -> None:
    """Report shapes, statistics and problems. No code from a file is run."""
    from colout_cli.cli.progress import showing_progress
    from colout_cli.cli.report_view import print_reports
    from colout_cli.cli.terminal import print_json
    from colout_cli.jobs.job import start_workers
    from colout_cli.reports.inspection import inspect

    with showing_progress(display.quiet) as progress:
        pool = start_workers(Run(workers=workers, cluster=cluster, progress=progress))
        reports = [inspect(path, reading, pool) for path in paths]
    if display.json:
        for report in reports:
            print_json(report)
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
    settings: Annotated[Settings, options.shaping],
    reading: Reading,
    display: Showing,
    output: Annotated[Path, options.output("The PNG file to write.", "FILE")] = Path("preview.png"),
    count: Annotated[
        int, option(OUTPUT, "Samples to show, spread over the source.", "N", min=1, max=500)
    ] = 24,
    skip_bad: options.SkipBad = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw a contact sheet; with --p-row or --p-col, what ColOut drops."""
    from colout_cli.cli.progress import showing_progress
    from colout_cli.jobs.job import Job
    from colout_cli.jobs.preview import preview

    with showing_progress(display.quiet) as progress:
        run = Run(overwrite=overwrite, skip_bad=skip_bad, progress=progress)
        summary = preview(Job.open(source, output, reading, settings, run), count)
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
    display: Showing,
    output: Annotated[Path, options.output("The folder that holds datasets.", "DIR")] = Path(
        "data"
    ),
    split: Annotated[Literal["train", "test", "all"], option(OUTPUT, "Which to write.")] = "all",
    format: Annotated[
        Literal["pt", "png"], option(OUTPUT, "Shards, or class folders of images.")
    ] = "pt",
    resize: options.Resize = None,
    mirror: Annotated[
        list[str] | None,
        option(
            READING, "Instead of the built-in mirrors. Repeat it to try several.", "URL_OR_FOLDER"
        ),
    ] = None,
    timeout: Annotated[
        float, option(READING, "How long a mirror may stall.", "SECONDS", min=0.01, max=86400)
    ] = 15,
    workers: options.Workers = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Fetch and verify MNIST or a relative, and write labelled shards."""
    from colout_cli.cli.progress import showing_progress
    from colout_cli.cli.terminal import console, plain, print_json

    settings = Settings(resize=resize)
    with showing_progress(display.quiet) as progress:
        progress.start("Loading torch")
        from colout_cli.jobs.download import download

        run = Run(workers=workers, overwrite=overwrite, progress=progress)
        splits = ["train", "test"] if split == "all" else [split]
        result = download(dataset, output, splits, mirror or [], timeout, settings, format, run)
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


def _show(summary: "Summary", display: Display) -> None:
    from colout_cli.cli.summary_view import print_summary, print_warnings
    from colout_cli.cli.terminal import print_json

    if display.json:
        print_json(summary)
    elif display.quiet and summary.status != "dry run":
        print_warnings(summary)
    else:
        print_summary(summary)
