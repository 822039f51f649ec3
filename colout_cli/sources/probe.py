"""Reading the headers of image files, on every worker."""

import os
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from colout_cli.errors import Unreadable, cause_of, counted, some
from colout_cli.formats.images import Header, read_header
from colout_cli.formats.images.png import SHEET
from colout_cli.runtime.workers import Workers
from colout_cli.sources.samples import FILES_A_TASK, Samples, Source

_UNKNOWN = Header("", (0, 0), 0)


@dataclass
class Probed:
    samples: Samples
    stamp: bytes
    file_bytes: int
    unreadable: list[Unreadable] = field(default_factory=list)
    with_more_frames: list[str] = field(default_factory=list)


def probe(source: Source, max_pixels: int, workers: Workers) -> None:
    """Fill in the sizes, channels and depths of the source's samples."""
    samples, start, several = source.samples, 0, []
    workers.progress.start("Reading headers", len(samples))
    tasks = (samples[at : at + FILES_A_TASK] for at in range(0, len(samples), FILES_A_TASK))
    for part in workers.map(partial(_probe_files, max_pixels), tasks):
        for column in ("sizes", "bands", "alpha", "dtypes", "formats", "wide_masks"):
            vars(samples)[column][start : start + len(part.samples)] = vars(part.samples)[column]
        start += len(part.samples)
        source.stamps.append(part.stamp)
        source.file_bytes += part.file_bytes
        source.unreadable += part.unreadable
        several += part.with_more_frames
    if source.path.is_dir() and SHEET in samples.formats:
        sheets = samples.keys[samples.formats == SHEET].tolist()
        source.notes.append(f"{counted(len(sheets), 'preview')} not read: {some(sheets)}")
        source.samples = samples[samples.formats != SHEET]
    if several:
        count = counted(len(several), "file")
        source.notes.append(
            f"{count} with several frames, of which the first is read: {some(several)}"
        )


def check_pixels(where: str, size: tuple[int, int], bands: int, limit: int) -> None:
    """Bands beyond four count as further pixels."""
    if not size[0] or not size[1] or not bands:
        raise Unreadable(where, "it has no pixels")
    if size[0] * size[1] * max(4, bands) > limit * 4:
        raise Unreadable(
            where,
            f"it claims {size[0]}x{size[1]} pixels in {counted(bands, 'channel')}, "
            f"over the limit of {limit:,} pixels",
            "If that is its true size, raise --max-image-pixels.",
        )


def _probe_files(max_pixels: int, samples: Samples) -> Probed:
    headers, unreadable, stamps, wide = [], [], [], []
    for key, path, mask in zip(samples.keys, samples.files, samples.masks, strict=True):
        header = mask_header = _UNKNOWN
        try:
            if path is not None:  # else it is already known to be unreadable
                stamps += [_stamp(file) for file in (path, mask) if file]
                header, mask_header = _checked_headers(path, mask, max_pixels)
                if header.format == SHEET:
                    stamps.pop()
        except Unreadable as error:
            unreadable.append(blame(key, path, error))
        headers.append(header)
        wide.append(mask_header.dtype != "uint8")
    formats, _, bands, alpha, dtypes, *_ = zip(*headers, strict=True)
    sizes = [header.size for header in headers]
    found = Samples.of(
        [""] * len(headers),
        sizes=sizes,
        bands=bands,
        alpha=alpha,
        dtypes=dtypes,
        formats=formats,
        wide_masks=wide,
    )
    stamp = np.array(stamps, np.int64).tobytes()
    more = [key for key, header in zip(samples.keys, headers, strict=True) if header.more_frames]
    return Probed(found, stamp, sum(size for size, _ in stamps), unreadable, more)


def blame(key: str, path: str, error: Unreadable) -> Unreadable:
    """An error in a sample's image or mask, under the sample's key."""
    about = "" if error.where == path else f"its mask {error.where} is unusable: "
    return Unreadable(key, about + error.cause, error.fix)


def _stamp(path: str) -> tuple[int, int]:
    try:
        status = os.stat(path)
    except OSError as error:
        broken = "it is a broken symbolic link" if os.path.islink(path) else cause_of(error)
        raise Unreadable(path, broken) from None
    return status.st_size, status.st_mtime_ns


def _checked_headers(path: str, mask_path: str | None, max_pixels: int) -> tuple[Header, Header]:
    header, mask = read_header(path), _UNKNOWN
    check_pixels(path, header.size, header.bands, max_pixels)
    if mask_path:
        mask = read_header(mask_path)
        if mask.bands > 1 and not mask.indexed:
            fix = "Save masks as grey or palette images whose values are class ids."
            raise Unreadable(mask_path, "it is RGB, which holds colours and not class ids", fix)
        if mask.size != header.size:
            cause = "its size is {}x{}, and the image's is {}x{}".format(*mask.size, *header.size)
            raise Unreadable(mask_path, cause, "Give the mask the size of its image.")
    return header, mask
