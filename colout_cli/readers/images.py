"""Image files. Each one is a sample, and its path is its key."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from colout_cli.errors import Unreadable, cause_of, counted, some
from colout_cli.fields import MASKS
from colout_cli.formats.images import (
    Header,
    decode_header,
    decode_image,
    decode_mask,
    is_image,
    is_image_name,
)
from colout_cli.formats.images.png import PREVIEW
from colout_cli.formats.tensors.arrays import is_safetensors
from colout_cli.layout.splits import common_record
from colout_cli.ops.arrays import SMALL_IMAGE, Array, as_rgbx_view
from colout_cli.options.reading import ReadOptions
from colout_cli.readers.limits import check_pixel_count
from colout_cli.runtime.workers import Workers
from colout_cli.samples.listing import Listing
from colout_cli.samples.reader import Block, Contents, OnError, Reader
from colout_cli.samples.table import Samples

_NO_HEADER = Header("", (0, 0), 0)


class _Probed(NamedTuple):
    """What the headers of some files say."""

    columns: dict[str, Array]
    stamps: Array
    """The size and the time of each file."""
    unreadable: list[Unreadable]
    with_more_frames: list[str]


class ImageReader(Reader):
    """A sample's location is the path of its file, and so is its entry in the masks' column."""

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
        tasks = (samples[at : at + step] for at in range(0, len(samples), step))
        parts = list(workers.map(partial(self._probe_files, options.max_image_pixels), tasks))
        columns = {n: np.concatenate([p.columns[n] for p in parts]) for n in parts[0].columns}
        samples, notes = replace(samples, **columns), list(contents.notes)  # type: ignore[arg-type]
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
            stamps=stamps.tobytes(),
            file_bytes=int(stamps[:, 0].sum()),
            unreadable=[*contents.unreadable, *(e for part in parts for e in part.unreadable)],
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
                    fields[MASKS.name] = self._mask(mask_path, image.shape[1:])[None]
            except Unreadable as error:
                on_error(_under_key(samples.keys[at], path, error))
            else:
                yield Block(positions[at : at + 1], image[None], has_alpha[at], fields)

    def paths(self, samples: Samples) -> list[str]:
        return [*samples.locations, *filter(None, MASKS.column(samples))]

    def original_bytes(self, samples: Samples, at: int) -> bytes | None:
        path = samples.locations[at]
        return self.storage.read(path) if self._header(path).is_plain else None

    def comparable(self, images: Array) -> Array:
        """Decoders differ in memory order. RGB photos take that of JPEGs, the fastest to count."""
        if images[0, 0].size <= SMALL_IMAGE:
            return np.ascontiguousarray(images)
        is_rgb = images.shape[1] == 3 and images.dtype == np.uint8
        return as_rgbx_view(images[0])[None] if is_rgb else images

    def _image(self, path: str) -> Array:
        return decode_image(self.storage.read(path), path)

    def _mask(self, path: str, size: tuple[int, ...]) -> Array:
        mask = decode_mask(self.storage.read(path), path)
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

    def _probe_files(self, max_pixels: int, samples: Samples) -> _Probed:
        headers, unreadable, stamps, wide_masks = [], [], [], []
        rows = zip(samples.keys, samples.locations, MASKS.column(samples), strict=True)
        for key, path, mask in rows:
            header = mask_header = _NO_HEADER
            try:
                if path is not None:
                    stamps += [self._stamp(file) for file in (path, mask) if file]
                    header, mask_header = self._checked_headers(path, mask, max_pixels)
                    if header.format == PREVIEW:
                        stamps.pop()  # A new preview in the source does not make it another source.
            except Unreadable as error:
                unreadable.append(_under_key(key, path, error))
            headers.append(header)
            wide_masks.append(mask_header.dtype != "uint8")
        formats, _, bands, alpha, dtypes, *_ = zip(*headers, strict=True)
        columns = {
            "sizes": np.array([header.size for header in headers], np.int64),
            "bands": np.array(bands, np.int64),
            "alpha": np.array(alpha, bool),
            "dtypes": np.array(dtypes, object),
            "formats": np.array(formats, object),
            "wide_masks": np.array(wide_masks),
        }
        more = [key for key, each in zip(samples.keys, headers, strict=True) if each.more_frames]
        return _Probed(columns, np.array(stamps, np.int64).reshape(-1, 2), unreadable, more)

    def _checked_headers(
        self, path: str, mask_path: str | None, max_pixels: int
    ) -> tuple[Header, Header]:
        header = self._header(path)
        check_pixel_count(path, header.size, header.bands, max_pixels)
        if not mask_path:
            return header, _NO_HEADER
        mask = self._header(mask_path)
        if mask.bands > 1 and not mask.indexed:
            fix = "Save masks as grey or palette images whose values are class ids."
            raise Unreadable(mask_path, "it is RGB, which holds colours and not class ids", fix)
        if mask.size != header.size:
            cause = "its size is {}x{}, and the image's is {}x{}".format(*mask.size, *header.size)
            raise Unreadable(mask_path, cause, "Give the mask the size of its image.")
        return header, mask


def _under_key(key: str, path: str, error: Unreadable) -> Unreadable:
    """An error in a sample's image or mask, reworded as an error of the sample `key`."""
    about = "" if error.where == path else f"its mask {error.where} is unusable: "
    return Unreadable(key, about + error.cause, error.fix)
