"""Readers turn files into samples. Each kind of source is one file or package here."""

from colout_cli.readers.images import ImageReader
from colout_cli.readers.tensors.reader import TensorReader
from colout_cli.samples.reader import Reader

READERS: list[type[Reader]] = [
    ImageReader,
    TensorReader,
]
"""A file goes to the first reader that claims it. The last one claims any file."""
