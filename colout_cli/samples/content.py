"""Telling files apart by their content, without reading all of it."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xxhash

from colout_cli.formats.storage import Storage
from colout_cli.samples.table import Samples

MOST_FILES = 1024
BYTES_IN_ALL = 32 << 20
CHUNKS_PER_FILE = 4
LARGEST_CHUNK = 1 << 16


def content_digest(samples: Samples) -> str:
    """A digest of files that are spread over a source. A small source is read whole."""
    reader = samples.reader
    paths = reader.paths(spread_samples(samples.first_of_each_file(), MOST_FILES))
    digests = (file_digest(reader.storage, path, BYTES_IN_ALL // len(paths)) for path in paths)
    return xxhash.xxh3_128_hexdigest(" ".join(digests).encode())


def file_digest(storage: Storage, path: str | Path, most_bytes: int) -> str:
    """A digest of a file's size and of chunks from its start to its end, or "" if that fails."""
    chunk = min(most_bytes // CHUNKS_PER_FILE, LARGEST_CHUNK)
    try:
        with storage.open(path, buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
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


def spread[Item](items: Sequence[Item], most: int) -> list[Item]:
    """At most so many items at even distances, with the first and the last."""
    if len(items) <= most:
        return list(items)
    return [items[at * (len(items) - 1) // max(1, most - 1)] for at in range(most)]
