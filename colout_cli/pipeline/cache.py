"""The files of the loader's cache, whose samples are mapped and used without decoding.

A file holds each sample's pixels and then its fields, an index with a row for each sample, and a
checksum of all that. Only the release that wrote a file reads it, so this layout is free to change.
"""

from collections.abc import Buffer, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import xxhash

from colout_cli.errors import ColoutError
from colout_cli.formats.atomic import writing
from colout_cli.formats.tensors.mapping import whole_content
from colout_cli.ops.arrays import Array, Size, as_rgbx_view, planar, rgbx_behind
from colout_cli.samples.blocks import join_small
from colout_cli.samples.reader import Block
from colout_cli.samples.table import NOT_CACHED, Samples, object_column

LAYOUT_VERSION = 1
OTHER_PLACE = "Make room or allow writing there, or choose another cache=."
_ALIGNMENT = 64
_INDEX_COLUMNS = 4
"""Where a sample starts, its height and width, and how many bytes its fields take."""
_CHECKSUM_BYTES = 8


class PixelLayout(NamedTuple):
    dtype: str
    bands: int
    alpha: bool
    is_rgbx: bool
    """Pixels of four bytes are the fastest to resize and cut, and planes the fastest to convert."""

    @property
    def pixel_bytes(self) -> int:
        return 4 if self.is_rgbx else self.bands * np.dtype(self.dtype).itemsize

    def stored(self, image: Array) -> Array:
        pixels = rgbx_behind(as_rgbx_view(image)) if self.is_rgbx else planar(image)
        return np.ascontiguousarray(pixels, self.dtype)

    def images(self, content: Array, start: int, size: Size) -> Array:
        """The `1×C×H×W` view of a sample that is stored from `start` on."""
        if self.is_rgbx:
            pixels: Array = np.ndarray((1, *size, 4), self.dtype, content, start)
            return pixels.transpose(0, 3, 1, 2)[:, :3]
        return np.ndarray((1, self.bands, *size), self.dtype, content, start)


class _Value(NamedTuple):
    """One sample's value of a field."""

    dtype: str
    shape: tuple[int, ...]
    data: memoryview
    is_object: bool
    """Whether its column holds an array for each sample, since their shapes can differ."""


_FIELDS = msgspec.msgpack.Decoder(dict[str, _Value])


class CacheFile:
    """One file for `count` samples. It is mapped on first use, also after it has been pickled."""

    def __init__(self, path: Path, count: int) -> None:
        self.path, self.count = path, count

    def __reduce__(self) -> tuple[Any, ...]:
        return CacheFile, (self.path, self.count)

    def write(self, blocks: Iterable[Block], layout: PixelLayout) -> None:
        index, checksum = np.zeros((self.count, _INDEX_COLUMNS), "<i8"), xxhash.xxh3_64()
        with writing(self.path, OTHER_PLACE) as file:

            def append(data: Buffer) -> int:
                checksum.update(data)
                return file.write(data)

            for block in blocks:
                for at, position in enumerate(block.positions.tolist()):
                    start, image = file.tell(), block.images[at]
                    append(layout.stored(image).data)
                    field_bytes = append(_packed(block.fields, at)) if block.fields else 0
                    append(bytes(-file.tell() % _ALIGNMENT))
                    index[position] = start, *image.shape[1:], field_bytes
            append(index.data)
            file.write(checksum.digest())

    def is_intact(self) -> bool:
        """If it is, it stays mapped, so that removing the file cannot take it from this loader."""
        with suppress(ColoutError):
            content, checksum = np.split(self.content, [-_CHECKSUM_BYTES])
            if xxhash.xxh3_64_digest(content.data) == checksum.tobytes():
                return True
            del self.content
        return False

    @cached_property
    def content(self) -> Array:
        try:
            with self.path.open("rb") as file:
                return np.frombuffer(whole_content(file), np.uint8)
        except OSError:
            raise ColoutError(
                f"The cache file {self.path} is gone.", "Make a new loader, which fills it again."
            ) from None

    @cached_property
    def index(self) -> Array:
        """A sample that could not be read has a height of 0."""
        rows = self.content[:-_CHECKSUM_BYTES][-self.count * _INDEX_COLUMNS * 8 :]
        return rows.view("<i8").reshape(self.count, _INDEX_COLUMNS)


class Cache:
    """Its files hold the rows of a source, in their order."""

    def __init__(self, files: list[CacheFile], layout: PixelLayout, steps_done: int) -> None:
        self.steps_done = steps_done
        """How many of the recipe's early steps the samples have been through."""
        self._files, self._layout = files, layout
        self._first_rows = np.cumsum([0, *(file.count for file in files[:-1])])

    def rows(self) -> Array:
        """The column `cache_rows` of the source."""
        is_cached = np.concatenate([file.index[:, 1] > 0 for file in self._files])
        return np.where(is_cached, np.arange(len(is_cached)), NOT_CACHED)

    def blocks(self, samples: Samples) -> Iterator[Block]:
        """Those of the samples that it holds."""
        return join_small(self._one_by_one(samples))

    def _one_by_one(self, samples: Samples) -> Iterator[Block]:
        layout, positions = self._layout, np.flatnonzero(samples.cache_rows != NOT_CACHED)
        rows = samples.cache_rows[positions]
        numbers = self._first_rows.searchsorted(rows, "right") - 1
        places = zip(numbers.tolist(), (rows - self._first_rows[numbers]).tolist(), strict=True)
        for at, (number, row) in enumerate(places):
            file = self._files[number]
            start, height, width, field_bytes = file.index[row].tolist()
            images, fields = layout.images(file.content, start, (height, width)), {}
            if field_bytes:
                end = start + height * width * layout.pixel_bytes
                fields = _unpacked(file.content[end : end + field_bytes])
            yield Block(positions[at : at + 1], images, layout.alpha, fields)


def _packed(fields: Mapping[str, Array], at: int) -> bytes:
    values = {name: np.asarray(column[at], order="C") for name, column in fields.items()}
    return msgspec.msgpack.encode(
        {
            name: _Value(value.dtype.str, value.shape, value.data, fields[name].dtype == object)
            for name, value in values.items()
        }
    )


def _unpacked(data: Array) -> dict[str, Array]:
    fields = {}
    for name, (dtype, shape, stored, is_object) in _FIELDS.decode(data.data).items():
        value = np.frombuffer(stored, dtype).reshape(shape)
        fields[name] = object_column([value.copy()]) if is_object else value[None]
    return fields
