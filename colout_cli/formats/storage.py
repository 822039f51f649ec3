"""Where the bytes of a source are. Everything that lists or opens its files goes through here."""

import os
from collections.abc import Hashable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from colout_cli.errors import Unreadable, cause_of


class Stamp(NamedTuple):
    """What can be known of a file or folder without reading it. Times are in nanoseconds."""

    size: int
    modified: int
    identity: Hashable
    """It is equal for two paths that lead to the same file."""
    changed: int = 0
    """When it was last touched in any way. A program can set `modified` back, but not this."""


class Entries(NamedTuple):
    """What lies directly in a folder."""

    is_folder: dict[str, bool]
    """It has an entry for each name."""
    links: list[str]
    """The names that are symbolic links."""


class Storage:
    """The disks of this machine.

    An archive or an object store overrides the first four methods, which raise `OSError` as the
    disk does. A storage is sent to workers, so it must be cheap to pickle.
    """

    def entries(self, folder: Path | str) -> Entries:
        with os.scandir(folder) as found:
            listed = list(found)
        kinds = {entry.name: kind for entry in listed if (kind := _is_folder(entry)) is not None}
        return Entries(kinds, [entry.name for entry in listed if entry.is_symlink()])

    def is_folder(self, path: Path | str) -> bool:
        return os.path.isdir(path)

    def stamp(self, path: Path | str) -> Stamp:
        status = os.stat(path)
        identity = status.st_dev, status.st_ino
        return Stamp(status.st_size, status.st_mtime_ns, identity, status.st_ctime_ns)

    def open(self, path: Path | str, buffering: int = 4096) -> BinaryIO:
        """The file, which can seek. With a `buffering` of 0, the caller reads large pieces."""
        return open(path, "rb", buffering)

    def read(self, path: Path | str, most_bytes: int = -1) -> bytes:
        """The file's content, or the start of it. A failure raises `Unreadable`."""
        try:
            with self.open(path, 0) as file:
                return file.read(most_bytes)
        except OSError as error:
            raise Unreadable(str(path), cause_of(error)) from None

    def exists(self, path: Path | str) -> bool:
        try:
            self.stamp(path)
        except OSError, ValueError:
            return False
        return True

    def names_in(self, folder: Path) -> list[str]:
        return sorted(self.entries(folder).is_folder)


DISK = Storage()


def lies_in(path: Path | str, folder: Path | str) -> bool:
    """Whether `path` is `folder` or lies below it, once symbolic links are followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _is_folder(entry: os.DirEntry[str]) -> bool | None:
    """None for a pipe or a socket. A broken link counts as a file, so that it is reported."""
    try:
        if entry.is_file():
            return False
        return entry.is_dir() or (None if os.path.exists(entry.path) else False)
    except OSError:  # The link points to itself.
        return False
