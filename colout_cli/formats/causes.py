"""Saying why a file cannot be read. A file that may be valid is never called damaged."""

import re
from typing import BinaryIO

from colout_cli.errors import DataError, Unreadable, cause_of, is_out_of_memory

COPY_AGAIN = "Copy it again, or run the command that made it again."
CONVERT_IMAGE = "Convert it to PNG or to a plain TIFF."
CONVERT_ARRAYS = "Save its arrays as .npy or .npz, with numpy."

_FAILED_DOWNLOADS = [
    (rb"\Z", "the file is empty"),
    (rb"version https://git-lfs", "it is a Git LFS pointer; fetch the data with `git lfs pull`"),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml)", "it is an HTML or XML page"),
]
_OTHER_FORMATS = {
    CONVERT_IMAGE: {
        "SVG": rb"(<\?xml.*)?\s*<(!DOCTYPE )?svg",
        "PostScript": rb"%!|\xc5\xd0\xd3\xc6",
        "a PDF": rb"%PDF",
        "HEIC": rb"....ftyp(hei|hev|mif1)",
        "JPEG XL": rb"\xff\x0a|....JXL ",
        "OpenEXR": rb"v/1\x01",
        "a Photoshop file": rb"8BPS",
        "PAM or colour PFM": rb"P[7F]\s",
        "DICOM": rb".{128}DICM",
    },
    CONVERT_ARRAYS: {
        "HDF5": rb"\x89HDF",
        "a MATLAB file": rb"MATLAB",
        "NetCDF": rb"CDF[\x01\x02\x05]",
        "NIfTI": rb".{344}n[+i]1\0|....n[+i]2\0",
        "NRRD": rb"NRRD",
        "FITS": rb"SIMPLE  =",
    },
    "Save its images as files, or as .npy.": {
        "Parquet": rb"PAR1",
        "Arrow": rb"ARROW1|\xff\xff\xff\xff",
        "a video": rb"....ftyp(isom|mp4|qt  )|RIFF....AVI |\x1a\x45\xdf\xa3",
    },
    "Unpack it first.": {
        "an archive": rb"PK\x03\x04|.{257}ustar|7z\xbc\xaf|Rar!",
        "a compressed file": rb"\x1f\x8b|BZh[1-9]|\xfd7zXZ|\x28\xb5\x2f\xfd",
    },
}
_LONGEST_SIGNATURE = 512
_LIMIT_OF_A_DECODER = re.compile(
    "unsupported|not supported|not implemented|maximum supported|data too large|is large and", re.I
)
"""Many decoders raise one type for damage and for what they lack. This only chooses a message."""


class Unopened(DataError):
    """The file may be intact, but is of a kind or size that we do not open."""


class Damaged(ValueError):
    """The file contradicts itself, or lacks a part. The message says how."""


class LeftUnopened(Unreadable):
    """The same as `Unopened`, once the file's name is known."""


def unsupported(kind: str, fix: str = CONVERT_IMAGE) -> Unopened:
    return Unopened(f"it is {kind}, which is not supported", fix)


def wrong_kind_of_file(start: bytes) -> str | None:
    """Why a file that starts with these bytes holds no data, if the reason is a common one."""
    return next((cause for pattern, cause in _FAILED_DOWNLOADS if re.match(pattern, start)), None)


def unknown_format(file: BinaryIO, name: str, otherwise: str, fix: str) -> Unreadable:
    """The error for a file that no decoder claims. It names the content, if that is well known."""
    file.seek(0)
    start = file.read(_LONGEST_SIGNATURE)
    for own_fix, signatures in _OTHER_FORMATS.items():
        for kind, signature in signatures.items():
            if re.match(signature, start, re.DOTALL):
                return LeftUnopened(name, unsupported(kind).problem, own_fix)
    if cause := wrong_kind_of_file(start):
        return Unreadable(name, cause)
    return Unreadable(name, otherwise, fix)


def explained(error: Exception, name: str, convert: str) -> Unreadable:
    """A decoder's error as ours. `convert` is the advice for a file that is not supported."""
    cause = cause_of(error)
    if isinstance(error, Unopened):
        return LeftUnopened(name, error.problem, error.fix)
    if isinstance(error, OSError) and error.errno:
        return Unreadable(name, cause)
    if is_out_of_memory(error):
        return Unreadable(name, "there is not enough memory to open it", "Free some memory.")
    if isinstance(error, NotImplementedError) or _LIMIT_OF_A_DECODER.search(cause):
        return LeftUnopened(name, f"it has a feature that is not supported ({cause})", convert)
    return Unreadable(name, f"it is damaged or cut off ({cause})", COPY_AGAIN)
