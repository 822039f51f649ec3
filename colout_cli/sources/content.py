"""Telling files apart by their content, without reading all of it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import xxhash

from colout_cli.sources.samples import Samples, Source

MOST_FILES = 1024
BYTES_IN_ALL = 32 << 20
CHUNKS_A_FILE = 4
LARGEST_CHUNK = 1 << 16

Item = TypeVar("Item")


def content_digest(source: Source) -> str:
    """Of files that are spread over the source, masks too. A small source is read whole."""
    if source.is_images:
        chosen = spread_samples(source.samples, MOST_FILES)
        files = [*chosen.files, *filter(None, chosen.masks)]
    else:
        files = spread(source.tensor_files, MOST_FILES)
    digests = (file_digest(file, BYTES_IN_ALL // len(files)) for file in files)
    return xxhash.xxh3_128_hexdigest(" ".join(digests).encode())


def file_digest(path: str | Path, most_bytes: int) -> str:
    """Of a file's size, and of chunks from its start to its end. Empty if it cannot be read."""
    chunk = min(most_bytes // CHUNKS_A_FILE, LARGEST_CHUNK)
    try:
        with open(path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            digest = xxhash.xxh3_64(seed=size)
            count = -(-min(size, most_bytes) // chunk)
            for start in spread(range(max(1, size - chunk + 1)), count):
                file.seek(start)
                digest.update(file.read(chunk))
    except OSError:
        return ""
    return digest.hexdigest()


def spread_samples(samples: Samples, most: int) -> Samples:
    """At most so many readable samples, at even distances."""
    readable = samples.readable.nonzero()[0]
    return samples[readable[np.array(spread(range(len(readable)), most), int)]]


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """At most so many items at even distances, with the first and the last."""
    if len(items) <= most:
        return list(items)
    return [items[at * (len(items) - 1) // max(1, most - 1)] for at in range(most)]
