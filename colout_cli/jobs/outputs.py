"""Guarding an output: against other runs, against losing an earlier result, against half files."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from colout_cli.errors import ColoutError, DataError, UsageError, in_bytes, some
from colout_cli.formats.atomic import (
    TEMPORARY_SUFFIX,
    cannot_write,
    clear_temporaries,
    hidden_prefix,
)
from colout_cli.formats.schema import MANIFEST, Manifest
from colout_cli.jobs.fingerprint import Fingerprint, mismatch
from colout_cli.runtime.machine import free_disk

STAGING = ".colout-next"
"""Where a replacement grows, inside the output, until it is whole."""
ELSEWHERE = "Choose another -o, or move it away yourself."


def lies_in(path: Path, folder: Path) -> bool:
    """Whether it does once symbolic links are followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def check_apart(output: Path, *inputs: Path | None) -> None:
    for each in filter(None, inputs):
        if lies_in(each, output):
            raise UsageError(
                f"The output {output} is or holds the input {each}, which is never changed.",
                "Choose another -o.",
            )


def check_disk(output: Path, needed: float) -> None:
    if needed > (free := free_disk(output)):
        raise ColoutError(
            f"{output} needs about {in_bytes(needed)}, and its disk has {in_bytes(free)} free.",
            "Make room, choose another -o, or write less with --resize, --dtype or --order bucket.",
        )


@contextmanager
def exclusive(output: Path, lock_file: Path) -> Iterator[None]:
    """Hold a lock that dies with this process."""
    lock = FileLock(lock_file, timeout=0.5)  # time for a killed run's workers to notice
    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise ColoutError(
            f"Another colout run is writing {output}.", "Wait for it, or choose another -o."
        ) from None
    except OSError as error:
        raise cannot_write(output, error) from None
    try:
        yield
    finally:
        with suppress(OSError):
            lock_file.unlink()
        lock.release()


@dataclass(frozen=True)
class FileOutput:
    path: Path
    fingerprint: Fingerprint
    overwrite: bool
    read_fingerprint: Callable[[Path], Fingerprint | None]
    """That of an existing file; None if colout did not write it."""

    def is_current(self) -> bool:
        """Whether there is nothing to do; raises if the file may not be replaced."""
        if not os.path.lexists(self.path):
            return False
        old = self.read_fingerprint(self.path) if self.path.is_file() else None
        if old is None:
            raise DataError(
                f"{self.path} exists, and is damaged or not colout's own, so it is never replaced.",
                ELSEWHERE,
            )
        if old != self.fingerprint and not self.overwrite:
            raise mismatch(self.path, old, self.fingerprint)
        return not self.overwrite

    @contextmanager
    def writing(self) -> Iterator[None]:
        folder, name = self.path.parent, self.path.name
        with exclusive(self.path, folder / f"{hidden_prefix(name)}colout-lock"):
            self.is_current()
            clear_temporaries(folder, name)
            yield


@dataclass(frozen=True)
class FolderOutput:
    path: Path
    fingerprint: Fingerprint
    overwrite: bool
    inside_source: bool

    def current(self, files: list[str]) -> Manifest | None:
        """Its manifest, if there is nothing to do; raises if `files` may not be written."""
        if os.path.lexists(self.path) and not self.path.is_dir():
            raise DataError(f"{self.path} is a file, and this output is a folder.", ELSEWHERE)
        old = Manifest.read(self.path)
        if old is None:
            present = [name for name in _entries(self.path) if not name.startswith(".")]
            if present and (self.inside_source or not self.overwrite):
                beside = "" if self.inside_source else ", or add --overwrite to write beside them"
                raise DataError(
                    f"{self.path} holds files that colout did not write: {some(present)}.",
                    f"Choose another -o{beside}.",
                )
        elif old.fingerprint != self.fingerprint and not self.overwrite:
            raise mismatch(self.path, old.fingerprint, self.fingerprint)
        elif old.complete and not self.overwrite and not self.missing(old.files):
            return old
        if self.path.exists():
            ours = set(old.files if old else ())
            if taken := [n for n in files if n not in ours and os.path.lexists(f"{self.path}/{n}")]:
                raise DataError(
                    f"{self.path / taken[0]} is not colout's own, so it is never replaced.",
                    ELSEWHERE,
                )
        return None

    def missing(self, files: list[str]) -> list[str]:
        return [name for name in files if not os.path.exists(f"{self.path}/{name}")]

    def share_to_write(self, files: list[str]) -> float:
        """How much of `files` an interrupted run has left to do."""
        for folder in (self.path, self.path / STAGING):
            old = Manifest.read(folder)
            if old and self._continues(old):
                return len(replace(self, path=folder).missing(files)) / len(files)
        return 1.0

    def tidy(self) -> None:
        """Remove what a run left that was killed at its very end, or while replacing this one."""
        if any(
            n.startswith(".colout") or n.endswith(TEMPORARY_SUFFIX) for n in _entries(self.path)
        ):
            with self._lock():
                shutil.rmtree(self.path / STAGING, ignore_errors=True)
                clear_temporaries(self.path)

    @contextmanager
    def writing(self, manifest: Manifest) -> Iterator[Path]:
        """The folder to write `manifest.files` into; those already there are finished.

        An earlier result stays whole until its replacement is. The block may amend the manifest.
        """
        existed, staging = self.path.exists(), self.path / STAGING
        try:
            with self._lock():
                self.current(manifest.files)
                old, staged = Manifest.read(self.path), Manifest.read(staging)
                if staged is None or staged.fingerprint != self.fingerprint:
                    shutil.rmtree(staging, ignore_errors=True)
                    staged = None
                if old is None or (self._continues(old) and not (staged and staged.complete)):
                    with _filling(self.path, manifest):
                        yield self.path
                else:
                    with _filling(staging, manifest):
                        yield staging
                    self._swap(old, manifest)
                shutil.rmtree(staging, ignore_errors=True)
        except OSError as error:
            raise cannot_write(error.filename or self.path, error) from None
        finally:
            for folder in (staging, *[self.path] * (not existed)):
                with suppress(OSError):
                    folder.rmdir()

    def _continues(self, old: Manifest) -> bool:
        return old.fingerprint == self.fingerprint and not (old.complete and self.overwrite)

    def _swap(self, old: Manifest, new: Manifest) -> None:
        """Put the staged files in place. If this is killed, the same command ends it."""
        replace(old, complete=False).write(self.path)
        folders = [f for f in _folders(self.path, old.files) if lies_in(f, self.path)]
        inside = set(folders)  # a linked folder leads to files that are not ours
        for file in (self.path / name for name in old.files):
            if file.parent in inside:
                file.unlink(missing_ok=True)
        _prune(folders)
        replace(new, complete=False).write(self.path)
        for folder in _folders(self.path, new.files):
            folder.mkdir(exist_ok=True)
        for name in new.files:
            os.replace(f"{self.path}/{STAGING}/{name}", f"{self.path}/{name}")
        new.write(self.path)

    @contextmanager
    def _lock(self) -> Iterator[None]:
        with exclusive(self.path, self.path / ".colout-lock"):
            yield


@contextmanager
def _filling(root: Path, manifest: Manifest) -> Iterator[None]:
    """Keep `root` marked as unfinished while the block runs."""
    planned, folders = manifest.files, _folders(root, manifest.files)
    root.mkdir(exist_ok=True)
    manifest.write(root)
    try:
        for folder in folders:
            folder.mkdir(exist_ok=True)
            clear_temporaries(folder)
        yield
    except BaseException:
        _prune(folders)
        if not any(os.path.exists(f"{root}/{name}") for name in planned):
            (root / MANIFEST).unlink()  # nothing to resume, so other settings need no --overwrite
        raise
    _prune(folders)
    manifest.complete = True
    manifest.write(root)


def _folders(root: Path, files: Iterable[str]) -> list[Path]:
    """`root` and the folders on the way to `files`, each after its parent."""
    parents = {Path(name) for name in {name.rpartition("/")[0] for name in files}}
    return [
        root / path
        for path in sorted({Path(), *parents, *(up for p in parents for up in p.parents)})
    ]


def _prune(folders: list[Path]) -> None:
    """Clear temporary files, and remove the folders below the first that are then empty."""
    for folder in reversed(folders):
        with suppress(OSError):
            clear_temporaries(folder)
            if folder != folders[0]:
                folder.rmdir()


def _entries(folder: Path) -> list[str]:
    return sorted(os.listdir(folder)) if folder.is_dir() else []
