"""Readers turn files into samples. Each kind of source is one file or package here."""

from colout_cli.readers.images import ImageReader
from colout_cli.readers.tensors.reader import TensorReader
from colout_cli.samples.reader import Reader

READERS: list[type[Reader]] = [
    ImageReader,
    TensorReader,
]
"""A file goes to the first reader that claims it."""

FALLBACK_READER: type[Reader] = TensorReader
"""It gets a file that none claims, since a checkpoint can have any name."""
