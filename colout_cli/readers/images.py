"""Image files. Each one is a sample, and its path is its key."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from colout_cli.errors import Unreadable, cause_of, counted, some
from colout_cli.fields import MASKS
from colout_cli.formats.images import Header, decode_header, decode_image, is_image, is_image_name
from colout_cli.formats.images.header import upright
from colout_cli.formats.images.png import PREVIEW
from colout_cli.formats.tensors.arrays import is_safetensors
from colout_cli.layout.splits import common_record
from colout_cli.ops.arrays import SMALL_IMAGE, Array, as_rgbx_view
from colout_cli.options.reading import ReadOptions
from colout_cli.readers.limits import check_pixel_count
from colout_cli.readers.masks.headers import MaskHeaders
from colout_cli.readers.masks.settle import settle_masks
from colout_cli.readers.masks.values import ColourIds, decode_mask
from colout_cli.runtime.workers import Workers
from colout_cli.samples.listing import Listing
from colout_cli.samples.reader import NO_DATA, Block, Contents, OnError, Reader
from colout_cli.samples.table import Samples, distinct

_NO_HEADER = Header("", (0, 0), 0)


class _Probed(NamedTuple):
    """What the headers of some files say."""

    columns: dict[str, Array]
    stamps: Array
    """The size and the time of each file."""
    unreadable: list[Unreadable]
    with_more_frames: list[str]
    masks: MaskHeaders
    is_read_anew: bool
    """Whether version 0.1.0 gave other values for one of the files."""


@dataclass(frozen=True)
class _Task:
    start: int
    """The position of its first sample in the source."""
    samples: Samples

    def __len__(self) -> int:
        return len(self.samples)


@dataclass(frozen=True)
class ImageReader(Reader):
    """A sample's location is the path of its file, and so is its entry in the masks' column."""

    colour_ids: ColourIds = field(default_factory=dict, compare=False)
    mask_classes: Collection[int] = field(default=(), compare=False)

    kind = "images"
    output_kinds = ("images",)

    @classmethod
    def is_data_file(cls, name: str) -> bool:
        return is_image_name(name)

    @classmethod
    def claims(cls, name: str, start: bytes) -> bool:
        # The length at the start of a safetensors file can look like the signature of a BMP.
        return is_image_name(name) or (is_image(start) and not is_safetensors(start))

    def find_samples(
        self, listing: Listing, names: list[str], options: ReadOptions, workers: Workers
    ) -> Contents:
        root, outputs = os.path.join(listing.root, ""), listing.outputs
        around = [each.record for folder, each in outputs.items() if folder in listing.root.parents]
        records = {folder: each.record for folder, each in listing.outputs_inside().items()}
        return Contents(
            Samples.of(self, names, locations=[root + name for name in names]),
            record=common_record(listing),
            records={"": around[0], **records} if around else records,
        )

    def probe(
        self, listing: Listing, contents: Contents, options: ReadOptions, workers: Workers
    ) -> Contents:
        samples, step = contents.samples, self.samples_per_task
        if not len(samples):
            return contents
        workers.progress.start("Reading headers", len(samples))
        tasks = (_Task(at, samples[at : at + step]) for at in range(0, len(samples), step))
        parts = list(workers.map(partial(self._probe_files, options.max_image_pixels), tasks))
        columns = {n: np.concatenate([p.columns[n] for p in parts]) for n in parts[0].columns}
        samples, notes = replace(samples, **columns), list(contents.notes)  # type: ignore[arg-type]
        unreadable = [*contents.unreadable, *(e for part in parts for e in part.unreadable)]
        is_read_anew = any(part.is_read_anew for part in parts)
        if MASKS.name in samples.fields:
            masks = settle_masks(
                samples, [part.masks for part in parts], contents.masks_of_other_splits, workers
            )
            reader = replace(self, colour_ids=masks.colour_ids, mask_classes=masks.classes)
            samples = replace(masks.samples, reader=reader)
            unreadable += [_under_key(key, "", error) for key, error in masks.unusable]
            notes += masks.notes
            is_read_anew |= bool(masks.colour_ids) or bool(samples.mask_turns.any())
        notes += _notes_on_no_data(samples)
        is_preview = samples.formats == PREVIEW
        if is_preview.any() and not listing.is_one_file:
            previews = samples.keys[is_preview].tolist()
            notes.append(f"{counted(len(previews), 'preview')} not read: {some(previews)}")
            samples = samples[~is_preview]
        if several := [key for part in parts for key in part.with_more_frames]:
            count = counted(len(several), "file")
            notes.append(
                f"{count} with several frames, of which the first is read: {some(several)}"
            )
        stamps = np.concatenate([part.stamps for part in parts])
        return contents._replace(
            samples=samples,
            # An output with the values of version 0.1.0 must not pass for up to date.
            stamps=stamps.tobytes() + b"\1" * is_read_anew,
            file_bytes=int(stamps[:, 0].sum()),
            unreadable=unreadable,
            notes=notes,
        )

    def read(self, samples: Samples, on_error: OnError, verify: bool) -> Iterator[Block]:
        positions = np.arange(len(samples))
        # The copies of an image follow each other, and it is decoded once for them all.
        image_at = lru_cache(1)(self._image) if samples.copies.max() > 0 else self._image
        shapes = np.column_stack([samples.bands + samples.alpha, samples.sizes]).tolist()
        masks, has_alpha = MASKS.column(samples), samples.alpha.tolist()
        for at, (path, mask_path) in enumerate(zip(samples.locations, masks, strict=True)):
            try:
                image, fields = image_at(path), {}
                if list(image.shape) != shapes[at] or image.dtype != samples.dtypes[at]:
                    cause = "its pixels do not match its header, or it has just changed"
                    raise Unreadable(path, cause)
                if mask_path:
                    mask = self._mask(mask_path, samples.mask_turns[at], image.shape[1:])
                    fields[MASKS.name] = mask[None]
                if (no_data := samples.no_data[at]) is not None:
                    fields[NO_DATA] = np.array([no_data], image.dtype)
            except Unreadable as error:
                on_error(_under_key(samples.keys[at], path, error))
            else:
                yield Block(positions[at : at + 1], image[None], has_alpha[at], fields)

    def paths(self, samples: Samples) -> list[str]:
        return [*samples.locations, *filter(None, MASKS.column(samples))]

    def original_bytes(self, samples: Samples, at: int) -> bytes | None:
        path = samples.locations[at]
        return self.storage.read(path) if self._header(path).is_plain else None

    def known_mask_classes(self) -> Collection[int]:
        return self.mask_classes

    def decoding_choices(self) -> str:
        return repr(self.colour_ids)

    def comparable(self, images: Array) -> Array:
        """Decoders differ in memory order. RGB photos take that of JPEGs, the fastest to count."""
        if images[0, 0].size <= SMALL_IMAGE:
            return np.ascontiguousarray(images)
        is_rgb = images.shape[1] == 3 and images.dtype == np.uint8
        return as_rgbx_view(images[0])[None] if is_rgb else images

    def _image(self, path: str) -> Array:
        return decode_image(self.storage.read(path), path)

    def _mask(self, path: str, turn: int, size: tuple[int, ...]) -> Array:
        mask = upright(decode_mask(self.storage.read(path), path, self.colour_ids), turn)
        if mask.shape != size:
            raise Unreadable(path, "its pixels do not match its header")
        return mask

    def _header(self, path: str) -> Header:
        try:
            with self.storage.open(path) as file:
                return decode_header(file, path)
        except OSError as error:
            raise Unreadable(path, cause_of(error)) from None

    def _stamp(self, path: str) -> tuple[int, int]:
        try:
            return self.storage.stamp(path)[:2]
        except OSError as error:
            cause = "it is a broken symbolic link" if os.path.islink(path) else cause_of(error)
            raise Unreadable(path, cause) from None

    def _probe_files(self, max_pixels: int, task: _Task) -> _Probed:
        samples, masks, is_read_anew = task.samples, MaskHeaders(), False
        headers, unreadable, stamps = [], [], []
        rows = zip(samples.keys, samples.locations, MASKS.column(samples), strict=True)
        for at, (key, path, mask) in enumerate(rows, task.start):
            header = _NO_HEADER
            try:
                if path is not None:
                    stamps += [self._stamp(file) for file in (path, mask) if file]
                    header = self._header(path)
                    check_pixel_count(path, header.size, header.bands, max_pixels)
                    if mask:
                        masks.add(at, mask, mask_header := self._header(mask), header)
                        is_read_anew |= _is_mask_read_anew(mask_header)
                    if header.format == PREVIEW:
                        stamps.pop()  # A new preview in the source does not make it another source.
            except Unreadable as error:
                header = _NO_HEADER
                unreadable.append(_under_key(key, path, error))
            headers.append(header)
        formats, _, bands, alpha, dtypes, *_ = zip(*headers, strict=True)
        columns = {
            "sizes": np.array([header.size for header in headers], np.int64),
            "bands": np.array(bands, np.int64),
            "alpha": np.array(alpha, bool),
            "dtypes": np.array(dtypes, object),
            "formats": np.array(formats, object),
            "no_data": np.array([header.no_data for header in headers], object),
        }
        more = [key for key, each in zip(samples.keys, headers, strict=True) if each.more_frames]
        is_read_anew |= any(map(_is_read_anew, headers))
        sizes_and_times = np.array(stamps, np.int64).reshape(-1, 2)
        return _Probed(columns, sizes_and_times, unreadable, more, masks, is_read_anew)


def _is_read_anew(header: Header) -> bool:
    top_level = 0 if header.indexed else header.top_level or 0
    if header.format == "jpeg2000":
        return top_level > 0 or header.bands in (2, 4)
    is_stretched = header.format == "tiff" and top_level > 255
    return is_stretched or header.other_pages or header.no_data is not None


def _is_mask_read_anew(mask: Header) -> bool:
    return mask.lossy or mask.other_pages or (mask.other_colours and not mask.palette)


def _notes_on_no_data(samples: Samples) -> list[str]:
    values = [f"{value:g}" for value in samples.no_data.tolist() if value is not None]
    files = f"{counted(len(values), 'file')} with a no-data value"
    return [f"{files}, which statistics leave out: {some(distinct(values))}"] if values else []


def _under_key(key: str, path: str, error: Unreadable) -> Unreadable:
    """An error in a sample's image or mask, reworded as an error of the sample `key`."""
    about = "" if error.where == path else f"its mask {error.where} is unusable: "
    return Unreadable(key, about + error.cause, error.fix)
