"""`BatchLoader` beside a tuned `DataLoader`, and beside DALI and FFCV where they are installed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks.timing import print_header, print_row

SCRIPT = Path(__file__).with_name("contenders.py")
OURS = ["DataLoader", "colout", "colout-cache"]
INPUTS = {
    "train": "photos-4000",
    "val": "photos-4000",
    "colout": "photos-4000",
    "jitter": "photos-1000",
    "padded": "photos-1000",
    "digits": "digits-60000",
}


def time_loaders(corpus, device, repeats, peers):
    """`peers` has the Python that can import each of them, by its name."""
    print_header(
        f"Loaders on {device}",
        *("Job", "Loader", "Images a second", "Speed-up", "First start", "Later starts", "Stored"),
    )
    for job, name in INPUTS.items():
        is_standard = job in ("train", "val") and device == "cpu"
        names = [*OURS, "decoding", *peers] if is_standard else OURS
        stores = {each: corpus.folder / "stores" / each for each in names}
        runs = {each: [] for each in names}
        for _ in range(repeats):
            for each, store in stores.items():
                store.mkdir(parents=True, exist_ok=True)
                command = [peers.get(each, sys.executable), SCRIPT, each, job, corpus.get(name)]
                runs[each].append(_result([*command, device, store]))
        rates = {each: median(run["rate"] for run in runs[each]) for each in names}
        for each, store in stores.items():
            stored = sum(path.stat().st_size for path in store.rglob("*") if path.is_file())
            starts = [f"{runs[each][at]['start']:.1f} s" for at in (0, -1)]
            print_row(
                *(job, each, f"{rates[each]:,.0f}", f"**{rates[each] / rates[OURS[0]]:.1f}x**"),
                *([*starts, f"{stored / 1e6:,.0f} MB"] if stored else [""] * 3),
            )
        shutil.rmtree(corpus.folder / "stores")


def _result(command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])
