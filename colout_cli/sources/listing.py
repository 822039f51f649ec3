"""Finding the files of a folder, and the earlier outputs among them."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from colout_cli.errors import DataError, Unreadable, cause_of
from colout_cli.formats.schema import MANIFEST, Manifest
from colout_cli.sources.samples import Defect, split_suffix

UNREAD_SUFFIXES = frozenset(
    [
        ".heic",
        ".heif",
        ".jxl",
        ".dcm",
        ".dicom",
        ".nii",
        ".nrrd",
        ".mha",
        ".exr",
        ".hdr",
        ".psd",
        ".svg",
        ".tga",
        ".ico",
        ".pdf",
        ".eps",
        ".raw",
        ".dng",
        ".cr2",
        ".cr3",
        ".nef",
        ".arw",
        ".orf",
        ".raf",
        ".rw2",
        ".svs",
        ".fits",
        ".mat",
        ".h5",
        ".hdf5",
        ".parquet",
        ".tfrecord",
        ".pkl",
        ".ckpt",
        ".zip",
        ".tar",
        ".gz",
        ".mp4",
        ".mov",
        ".avi",
    ]
)
"""Files that look like data, so that leaving them out is worth a word."""

_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "__pycache__")


@dataclass
class Listing:
    """Walks a folder in sorted order, through symbolic links, without hidden files."""

    root: Path
    exclude: Collection[Path] = ()
    reads_manifests: bool = True
    manifests: dict[str, Manifest] = field(default_factory=dict)
    """The outputs met so far, by their folder's relative path with a final slash."""
    links: list[str] = field(default_factory=list)
    """The symbolic links met so far."""

    def __iter__(self) -> Iterator[str]:
        self._excluded = {_identity(path) for path in self.exclude if path.exists()}
        self._excluded_names = {path.name for path in self.exclude}
        return self._walk(str(self.root), "", {_identity(self.root)})

    def _walk(self, folder: str, prefix: str, above: set[tuple[int, int]]) -> Iterator[str]:
        try:
            with os.scandir(folder) as found:
                listed = list(found)
        except OSError as error:
            raise Unreadable(
                folder, cause_of(error), "Allow reading it, or move it away."
            ) from None
        entries = {entry.name: _is_folder(entry) for entry in listed}
        self.links += [e.path for e in listed if e.is_symlink() and not is_hidden(e.name)]
        del listed  # A large folder's entries would stay in memory while it is walked.
        if (
            self.reads_manifests
            and MANIFEST in entries
            and (manifest := Manifest.read(Path(folder)))
        ):
            self.manifests[prefix] = manifest
        for name in sorted(entries):
            if is_hidden(name):
                continue
            if entries[name]:
                path = os.path.join(folder, name)
                identity = _identity(path)
                if (
                    identity not in above
                    and identity not in self._excluded
                    and not self._loops(path)
                ):
                    yield from self._walk(path, f"{prefix}{name}/", above | {identity})
            elif entries[name] is not None and not self._is_excluded(folder, name):
                yield prefix + name

    def _loops(self, path: str) -> bool:
        """Whether `path` is a link to a folder above the root."""
        return os.path.islink(path) and lies_in(self.root, path)

    def _is_excluded(self, folder: str, name: str) -> bool:
        if name not in self._excluded_names:
            return False
        path = os.path.join(folder, name)
        return os.path.exists(path) and _identity(path) in self._excluded


def is_hidden(name: str) -> bool:
    return name[0] == "." or name in _SYSTEM_FOLDERS


def is_image_name(name: str) -> bool:
    return bool(split_suffix(name)[1])


def lies_in(path: Path | str, folder: Path | str) -> bool:
    """Whether it does once symbolic links are followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def holds_images(folder: Path) -> bool:
    return folder.is_dir() and any(map(is_image_name, Listing(folder)))


def enclosing_output(path: Path) -> tuple[Path, Manifest] | None:
    """The output that `path` is a part of, such as one split of an augmented folder."""
    for folder in path.parents[:4]:
        if manifest := Manifest.read(folder):
            part = path.relative_to(folder).as_posix() + "/"
            wrote_it = any(f"{name}/".startswith(part) for name in manifest.files)
            return (folder, manifest) if wrote_it else None
    return None


def unfinished(folder: Path) -> Defect:
    error = DataError(
        f"{folder} is an unfinished output.", "Run the command that made it again, to finish it."
    )
    return Defect("unfinished", str(folder), error)


def _is_folder(entry: os.DirEntry[str]) -> bool | None:
    """False for a file or a broken link, which is then unreadable; None for a pipe or socket."""
    try:
        if entry.is_file():
            return False
        return entry.is_dir() or (None if os.path.exists(entry.path) else False)
    except OSError:  # a link to itself
        return False


def _identity(path: Path | str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino
