"""`colout download`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import imagecodecs

from colout_cli.formats.atomic import clear_temporaries, writing
from colout_cli.jobs.augment import augment
from colout_cli.jobs.datasets import ARCHIVES, DATASETS
from colout_cli.jobs.fetch import Mirrors
from colout_cli.jobs.guards import exclusive
from colout_cli.jobs.job import Job
from colout_cli.jobs.summary import Summary
from colout_cli.options.reading import ReadOptions
from colout_cli.options.running import RunOptions
from colout_cli.options.settings import Format, Settings
from colout_cli.runtime.progress import Progress

PREFIXES = {"train": "train", "test": "t10k"}


@dataclass
class Download:
    raw: str
    fetched: list[str]
    """The archives that were missing or damaged."""
    splits: dict[str, Summary]


def download(
    name: str,
    root: Path,
    splits: Sequence[str],
    mirrors: Sequence[str],
    timeout: float,
    settings: Settings,
    format: Format,
    run: RunOptions,
    progress: Progress,
) -> Download:
    dataset = DATASETS[name]
    folder = root / dataset.folder
    result = Download(str(folder / "raw"), [], {})
    places = Mirrors(mirrors or dataset.mirrors, timeout, progress)
    checksums = dict(zip(ARCHIVES, dataset.checksums, strict=True))
    with exclusive(folder, folder / "raw" / ".colout-lock"):
        clear_temporaries(folder / "raw")
        for archive, md5 in checksums.items():  # Torchvision needs all four, for either split.
            if places.fetch(folder / "raw" / archive, md5):
                result.fetched.append(archive)
            _unpack(folder / "raw" / archive)
    for split in splits:
        images = folder / "raw" / f"{PREFIXES[split]}-images-idx3-ubyte"
        job = Job.open(images, folder / split, ReadOptions(), settings, run, progress)
        source = replace(
            job.source,
            classes=dataset.classes,
            # With checksums in place of times, a repaired archive is still the same input.
            stamps="".join(checksums.values()).encode(),
        )
        result.splits[split] = augment(job._replace(source=source), format, None, None)
    return result


def _unpack(archive: Path) -> None:
    content, path = imagecodecs.gzip_decode(archive.read_bytes()), archive.with_suffix("")
    if not path.is_file() or path.read_bytes() != content:
        with writing(path) as file:
            file.write(content)
