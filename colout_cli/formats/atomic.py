"""Files that appear under their name whole, or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import xxhash

from colout_cli.errors import ColoutError, cause_of

TEMPORARY_SUFFIX = ".colout-tmp"
_TRY_AGAIN = (
    "Make room or allow writing there and run the same command again, or choose another -o."
)


@contextmanager
def writing(path: str | Path, fix: str = _TRY_AGAIN) -> Iterator[BinaryIO]:
    """A hidden file that takes the name `path` if the block ends well."""
    folder, name = os.path.split(path)
    temporary = os.path.join(
        folder, f"{hidden_prefix(name)}{os.urandom(4).hex()}{TEMPORARY_SUFFIX}"
    )
    try:
        with open(temporary, "xb+", buffering=1 << 16) as file:
            yield file
        os.replace(temporary, path)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError):
            raise cannot_write(path, error, fix) from None
        raise


def cannot_write(path: str | Path, error: OSError, fix: str = _TRY_AGAIN) -> ColoutError:
    return ColoutError(f"Cannot write {path}: {cause_of(error)}.", fix)


def clear_temporaries(folder: Path, of: str | None = None) -> None:
    """Delete the temporary files that killed writers left: those `of` one file, or all."""
    prefix = hidden_prefix(of) if of else "."
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(TEMPORARY_SUFFIX) and entry.name.startswith(prefix):
                Path(entry).unlink(missing_ok=True)


def hidden_prefix(name: str) -> str:
    """How the hidden files for `name` start. It is a digest, since `name` may be very long."""
    return f".{xxhash.xxh3_64_hexdigest(os.fsencode(name))}."
