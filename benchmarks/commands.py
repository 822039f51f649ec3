"""Whole commands beside their baseline and their floor."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.timing import print_header, print_row, run

HERE = Path(__file__).parent
COLOUT = [sys.executable, "-m", "colout_cli"]
BATCHES = "collate --pad --batch-size 32 --p-row .15"
IN_ORDER = f"{BATCHES} --order input"
RESIZE = "collate --resize 224x224 --order input --p-row .15 --batch-size"


class Job(NamedTuple):
    name: str
    source: str
    arguments: str
    baseline: str
    small: str | None = None
    """A smaller input, which with the large one gives the marginal cost of an image."""


JOBS = [
    Job("augment", "photos-4000", "augment", "augment", "photos-100"),
    Job("png", "photos-1000", "augment --format png", "png", "photos-100"),
    Job("collate", "photos-1000", f"{IN_ORDER} --normalize imagenet", "collate", "photos-100"),
    Job("bucketed", "photos-1000", f"{BATCHES} --normalize imagenet", "collate", "photos-100"),
    Job("resize", "photos-4000", f"{RESIZE} 128", "resize", "photos-100"),
    Job("digits", "digits-60000", "augment --normalize mnist", "digits"),
    Job("folder", "photos-4000", "inspect", "folder", "photos-100"),
    Job("tensor", "tensor-2000", "inspect", "tensor", "tensor-20"),
    Job("tiny to shards", "tiny-60000", "augment --normalize mnist", "tiny"),
    Job("tiny to PNG", "tiny-60000", "augment", "grey-png"),
    Job("tiny folder", "tiny-60000", "inspect", "folder"),
    Job("PNG in", "png-1000", f"{RESIZE} 128", "resize"),
    Job("WebP in", "webp-1000", f"{RESIZE} 128", "resize"),
    Job("TIFF to TIFF", "tiff-1000", "augment", "tiff"),
    Job("12 MP augment", "large-60", "augment", "augment"),
    Job("12 MP resize", "large-60", f"{RESIZE} 8", "resize-8"),
    Job(
        "text lines",
        "lines-8000",
        "collate --resize 64x --channels gray --invert --pad --batch-size 16 --order input",
        "lines",
    ),
    Job(
        "masks",
        "masked-2000",
        "collate --pad --batch-size 8 --p-row .15 --order input --normalize imagenet",
        "masked",
    ),
    Job("16-bit", "deep-2000", f"{IN_ORDER} --dtype float32", "deep"),
    Job("unequal shards", "shards-1000", f"{IN_ORDER} --normalize imagenet", "shards"),
    Job("float16", "photos-1000", f"{IN_ORDER} --normalize imagenet --dtype float16", "half"),
    Job("auto", "photos-1000", f"{IN_ORDER} --normalize auto", "auto"),
    Job("preview", "photos-4000", "preview", "sheet"),
    Job("download", "mnist", "download --mirror", "mnist"),
]


def measure(job, source, out, repeats):
    """Median seconds of colout, baseline and floor, taken in turns; their memory; output sizes."""
    verb = job.arguments.split()[0]
    target = [] if verb == "inspect" else [out]
    ours = [*COLOUT, *job.arguments.split(), source]
    ours += ["-o", out / "sheet.png" if verb == "preview" else out] if target else []
    theirs = [sys.executable, HERE / "baseline.py", job.baseline, source, *target]

    def fresh(command, watch_memory=False):
        shutil.rmtree(out, ignore_errors=True)
        os.sync()
        cost = run(command, watch_memory)
        found = [path.stat() for path in out.rglob("*") if path.is_file()]
        return cost, len(found), sum(min(each.st_size, each.st_blocks * 512) for each in found)

    (our_cost, files, size), (their_cost, _, their_size) = fresh(ours, True), fresh(theirs, True)
    library = "torch" if "--resize" in job.arguments else "none"
    floor = [sys.executable, HERE / "floor.py", source, out, files, size, library]
    commands = [ours, theirs] + [floor] * (verb != "preview")
    rounds = [[fresh(command)[0].seconds for command in commands] for _ in range(repeats)]
    shutil.rmtree(out, ignore_errors=True)
    seconds = [median(column) for column in zip(*rounds, strict=True)]
    return seconds, (our_cost.memory, their_cost.memory), size / their_size if their_size else None


def time_commands(corpus, wanted, repeats):
    print_header(
        "Commands",
        *("Job", "Input", "colout", "Baseline", "Floor", "Speed-up", "Marginal"),
        *("Memory, colout / baseline", "Bytes written"),
    )
    for job in (job for job in JOBS if wanted(job.name)):
        times = {}
        for name in filter(None, (job.small, job.source)):
            source = corpus.data / name if name == "mnist" else corpus.get(name)
            times[name], memory, size = measure(job, source, corpus.folder / "out", repeats)
            ours, theirs, *floor = times[name]
            marginal = ""
            if name == job.source and job.small:
                marginal = f"{(theirs - times[job.small][1]) / (ours - times[job.small][0]):.1f}x"
            print_row(
                *(job.name, name, f"{ours:.2f} s", f"{theirs:.2f} s"),
                f"{floor[0]:.2f} s" if floor else "",
                *(f"**{theirs / ours:.1f}x**", marginal),
                "{:.0f} / {:.0f} MB".format(*(each / 1e6 for each in memory)),
                f"{size:.2f}x" if size else "",
            )


def time_start(corpus, repeats):
    print_header("Start", "Commands", "Time", "`import torch`", "Ratio")
    out = corpus.folder / "out"
    lines = [
        ["augment", HERE.parent / "sample_data", "--p-row", 0.15, "-o", out / "augmented"],
        ["collate", out / "augmented", "--pad", "-o", out / "batch.pt"],
        ["inspect", out / "batch.pt"],
    ]
    for name, commands in {"`colout --help`": [["--help"]], "The README's three": lines}.items():
        rounds = []
        for _ in range(repeats + 2):
            ours = sum(run([*COLOUT, *arguments]).seconds for arguments in commands)
            rounds.append((ours, run([sys.executable, "-c", "import torch"]).seconds))
            shutil.rmtree(out, ignore_errors=True)
        ours, torch = map(median, zip(*rounds, strict=True))
        print_row(name, f"{ours:.2f} s", f"{torch:.2f} s", f"{ours / torch:.2f}")


def time_growth(corpus, repeats):
    print_header(
        "From 20,000 to 200,000 small images",
        *(
            "Command",
            "20,000",
            "200,000",
            "Time grows",
            "Memory a further sample",
            "First progress",
        ),
    )
    out = corpus.folder / "out"
    for arguments in ("augment", "collate --p-row .15 --batch-size 256", "inspect"):
        costs = []
        for count in (20_000, 200_000):
            command = [*COLOUT, *arguments.split(), corpus.get(f"tiny-{count}")]
            command += ["-o", out] * (arguments != "inspect")
            results = []
            for turn in range(repeats + 1):
                shutil.rmtree(out, ignore_errors=True)
                os.sync()
                results.append(run(command, watch_memory=turn == 0))
            costs.append((median(cost.seconds for cost in results[1:]), results[0].memory))
        shutil.rmtree(out, ignore_errors=True)
        start = time.perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as process:
            process.stderr.readline()
            first = time.perf_counter() - start
            process.stderr.read()
        (few, less), (many, more) = costs
        print_row(
            *(f"`{arguments}`", f"{few:.2f} s", f"{many:.2f} s", f"{many / few:.1f}x"),
            *(f"{(more - less) / 180_000:.0f} B", f"{first:.2f} s"),
        )
    shutil.rmtree(out, ignore_errors=True)


def time_beyond_memory(corpus):
    print_header("A 2 GB file under `ulimit -d` of 1.5 GB", "Command", "Time", "Memory")
    out = corpus.folder / "out"
    for arguments in ("inspect", "augment", "collate --batch-size 64 --p-row .15"):
        command = [*COLOUT, *arguments.split(), corpus.get("tensor-2000"), "--workers", 2]
        command += ["-o", out] * (arguments != "inspect")
        cost = run(["sh", "-c", 'ulimit -d 1464843; exec "$@"', "-", *command], watch_memory=True)
        shutil.rmtree(out, ignore_errors=True)
        print_row(f"`{arguments}`", f"{cost.seconds:.1f} s", f"{cost.memory / 1e6:.0f} MB")


def time_large_outputs(corpus, repeats):
    print_header("Large batches and class lists", "Job", "Time", "Memory")
    out = corpus.folder / "out"
    one_batch = "collate --pad-to 600x600 --truncate center --normalize imagenet"
    jobs = {
        "`collate` 1,000 photos into one batch of 4.3 GB": [
            *(*one_batch.split(), corpus.get("photos-1000"), "-o", out / "batch.pt")
        ],
        "`inspect` 625 batches with 10 classes": ["inspect", corpus.get("classes-10")],
        "`inspect` 625 batches with 20,000 classes": ["inspect", corpus.get("classes-20000")],
    }
    for name, arguments in jobs.items():
        costs = []
        for turn in range(repeats + 1):
            costs.append(run([*COLOUT, *arguments], watch_memory=turn == 0))
            shutil.rmtree(out, ignore_errors=True)
        seconds = median(cost.seconds for cost in costs[1:])
        print_row(name, f"{seconds:.2f} s", f"{costs[0].memory / 1e6:.0f} MB")
