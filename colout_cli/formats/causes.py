"""Saying why a file cannot be read."""

import re

from colout_cli.errors import cause_of

_KINDS = [
    (rb"$", "the file is empty"),
    (rb"version https://git-lfs", "it is a Git LFS pointer; fetch the data with `git lfs pull`"),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml)", "it is an HTML or XML page"),
    (rb"%!|\xc5\xd0\xd3\xc6", "it is PostScript"),
    (rb"%PDF", "it is a PDF"),
    (rb"(?s)....ftyp(hei|hev|mif1)", "it is HEIC; convert it to JPEG or PNG"),
]


def wrong_kind_of_file(start: bytes) -> str | None:
    """Why a file that starts with these bytes holds no data, if the reason is a common one."""
    return next((cause for pattern, cause in _KINDS if re.match(pattern, start)), None)


def why_unreadable(error: Exception) -> str:
    """The cause to show. Errors of the system and unsupported kinds are not called damage."""
    if isinstance(error, NotImplementedError) or (isinstance(error, OSError) and error.errno):
        return cause_of(error)
    return f"it is damaged or cut off ({cause_of(error)})"
