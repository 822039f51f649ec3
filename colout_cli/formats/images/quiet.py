"""Keeping the decoders' remarks out of the log, while the caller's own use of them is unchanged."""

import logging
from contextvars import ContextVar

IS_READING = ContextVar("colout is reading an image", default=False)
MAY_HAVE_ERRED = ContextVar("a decoder may have logged an error", default=False)


def _is_not_ours(record: logging.LogRecord) -> bool:
    if record.levelno >= logging.ERROR:
        MAY_HAVE_ERRED.set(True)
    return not IS_READING.get()


# libpng remarks on every interlaced file and odd colour profile, and tifffile on odd tags.
for _name in ("imagecodecs", "tifffile"):
    logging.getLogger(_name).addFilter(_is_not_ours)
