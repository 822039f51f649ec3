"""`python -m benchmarks DATA`, where DATA holds `photos/` (JPEGs) and `mnist/` (the archives)."""

import argparse
import os
from pathlib import Path

from benchmarks import commands
from benchmarks.corpus import Corpus
from benchmarks.loaders import time_loaders
lazy from benchmarks.library import time_functions
lazy from benchmarks.training import time_training

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument(
    "--only", nargs="+", help="job names, or start, growth, memory, functions, loaders, training"
)
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--device", default="cpu", help="for the loaders")
for peer in ("dali", "ffcv"):
    parser.add_argument(f"--{peer}", metavar="PYTHON", help="a Python that can import this loader")
parser.add_argument("--scratch", type=Path, default=Path(".bench"), help="needs about 20 GB")
arguments = parser.parse_args()


def wanted(name):
    return not arguments.only or name in arguments.only


corpus = Corpus(arguments.data, arguments.scratch)
print(f"{len(os.sched_getaffinity(0))} cores")
if any(wanted(job.name) for job in commands.JOBS):
    commands.time_commands(corpus, wanted, arguments.repeats)
if wanted("start"):
    commands.time_start(corpus, arguments.repeats)
if wanted("growth"):
    commands.time_growth(corpus, arguments.repeats)
if wanted("memory"):
    commands.time_beyond_memory(corpus)
    commands.time_large_outputs(corpus, arguments.repeats)
if wanted("functions"):
    time_functions(corpus)
if wanted("loaders"):
    peers = {name: path for name in ("dali", "ffcv") if (path := getattr(arguments, name))}
    time_loaders(corpus, arguments.device, arguments.repeats, peers)
if wanted("training"):
    time_training(corpus)
