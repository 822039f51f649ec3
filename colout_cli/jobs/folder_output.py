"""An output that is a folder with a manifest: resuming it, mending it and replacing it."""

import filecmp
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from colout_cli.errors import DataError, Unreadable, some
from colout_cli.formats.atomic import TEMPORARY_SUFFIX, cannot_write, clear_temporaries
from colout_cli.formats.images import read_header
from colout_cli.formats.images.png import SHEET
from colout_cli.formats.schema import MANIFEST, LostManifest, Manifest
from colout_cli.jobs.fingerprint import Fingerprint
from colout_cli.jobs.guards import ELSEWHERE, busy, exclusive
from colout_cli.sources.listing import Listing, is_image_name, lies_in

STAGING = ".colout-next"
"""Where a replacement grows, inside the output, until it is whole."""


@dataclass(frozen=True)
class Found:
    """What earlier runs have left."""

    old: Manifest | None
    staged: Manifest | None
    """That of a replacement which this run can go on with."""
    is_lost: bool
    """Whether a power cut has destroyed the manifest."""


@dataclass(frozen=True)
class Work:
    """What this run has to do."""

    found: Found
    folder: Path
    """Where it writes: the output itself, or the staging folder in it."""
    sound: set[str]
    """The files there that it keeps."""
    finished: Manifest | None = None
    """The manifest, if there is nothing to do."""


@dataclass(frozen=True)
class FolderOutput:
    path: Path
    files: list[str]
    fingerprint: Fingerprint
    overwrite: bool
    inside_source: bool
    find_sound: Callable[[Path], set[str]]
    """Which of the files are in a folder, and undamaged."""

    def work(self) -> Work:
        """Raises if the files may not be written."""
        if os.path.lexists(self.path) and not self.path.is_dir():
            raise DataError(f"{self.path} is a file, and this output is a folder.", ELSEWHERE)
        found = self._find()
        old, staged = found.old, found.staged
        if old is None and not found.is_lost:
            self._check_names([])
            self._check_unused()
            return Work(found, self.path, set())
        if found.is_lost:
            self._check_no_others()
        if old and not self.overwrite:
            self.fingerprint.require(self.path, old.fingerprint)
        work = Work(found, self.path / STAGING, set())
        if old and self._continues(old) and (old.complete or not (staged and staged.complete)):
            work = Work(found, self.path, self.find_sound(self.path))
            if old.complete and work.sound.issuperset(old.files):
                return replace(work, finished=old)
        elif staged:
            work = replace(work, sound=self.find_sound(work.folder))
        self._check_names(old.files if old else self.files)
        return work

    def damaged(self, work: Work) -> list[str]:
        """The files that are there, but that the run writes again."""
        due = (name for name in self.files if name not in work.sound)
        is_resumed = work.found.old and work.folder == self.path
        return [name for name in due if os.path.exists(f"{self.path}/{name}")] if is_resumed else []

    def tidy(self) -> None:
        """Remove what a run left that was killed at its very end, or while replacing this one."""
        if any(
            n.startswith(".colout") or n.endswith(TEMPORARY_SUFFIX) for n in _entries(self.path)
        ):
            with self._lock():
                shutil.rmtree(self.path / STAGING, ignore_errors=True)
                clear_temporaries(self.path)

    @contextmanager
    def writing(self, work: Work, manifest: Manifest) -> Iterator[None]:
        """The block writes what is not sound into `work.folder`, and may amend the manifest.

        An earlier result stays whole until its replacement is.
        """
        existed, staging = self.path.exists(), self.path / STAGING
        try:
            with self._lock():
                if self._find() != work.found:
                    raise busy(self.path)
                if work.found.staged is None:
                    shutil.rmtree(staging, ignore_errors=True)
                with _filling(work.folder, manifest):
                    yield
                if work.found.is_lost and not self.overwrite:
                    self._check_equal(manifest.files)
                if work.folder == staging:
                    self._swap(work.found.old or manifest, manifest)
                shutil.rmtree(staging, ignore_errors=True)
        except OSError as error:
            raise cannot_write(error.filename or self.path, error) from None
        finally:
            for folder in (staging, *[self.path] * (not existed)):
                with suppress(OSError):
                    folder.rmdir()

    def _find(self) -> Found:
        staged = None
        with suppress(LostManifest):
            staged = Manifest.read(self.path / STAGING)
        if staged and not self.fingerprint.matches(staged.fingerprint):
            staged = None
        try:
            return Found(Manifest.read(self.path), staged, is_lost=False)
        except LostManifest:
            return Found(None, staged, is_lost=True)

    def _continues(self, old: Manifest) -> bool:
        return self.fingerprint.matches(old.fingerprint) and not (old.complete and self.overwrite)

    def _check_unused(self) -> None:
        present = [name for name in _entries(self.path) if not name.startswith(".")]
        if present and (self.inside_source or not self.overwrite):
            beside = "" if self.inside_source else ", or add --overwrite to write beside them"
            raise DataError(
                f"{self.path} holds files that colout did not write: {some(present)}.",
                f"Choose another -o{beside}.",
            )

    def _check_names(self, written: list[str]) -> None:
        """Refuse to replace a file that we have not `written`, or that lies behind a link."""
        if not self.path.exists():
            return
        folders = _folders(self.path, written)
        linked = tuple(
            f"{f.relative_to(self.path).as_posix()}/" for f in folders if not lies_in(f, self.path)
        )
        ours = {name for name in written if not name.startswith(linked)}
        for name in self.files:
            if name not in ours and os.path.lexists(f"{self.path}/{name}"):
                raise DataError(
                    f"{self.path / name} is not colout's own, so it is never replaced.", ELSEWHERE
                )

    def _check_no_others(self) -> None:
        """Without a manifest, an earlier run's other files could not be removed, and would stay."""
        planned = set(self.files)
        others = [name for name in Listing(self.path, reads_manifests=False) if name not in planned]
        if others := [name for name in others if _may_be_of_a_run(self.path / name)]:
            raise DataError(
                f"{self.path / MANIFEST} is damaged, and the folder holds files that this command "
                f"does not write: {some(others)}.",
                "Run the command that made it, or move those files away, or choose another -o.",
            )

    def _check_equal(self, files: list[str]) -> None:
        """Without a manifest, only the files can show that this same command made them."""
        sound, staging = self.find_sound(self.path), self.path / STAGING
        for name in files:
            if name in sound and not filecmp.cmp(self.path / name, staging / name, shallow=False):
                shutil.rmtree(staging, ignore_errors=True)
                raise DataError(
                    f"{self.path / MANIFEST} is damaged, and {name} is not what this command "
                    "writes: it was edited, or made with other settings.",
                    "Add --overwrite to replace the output, or choose another -o.",
                )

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


def _may_be_of_a_run(path: Path) -> bool:
    """Whether a file is a numbered shard or batch, or an image other than a preview."""
    if not is_image_name(path.name):
        return bool(re.fullmatch(r"(shard|batch)-\d+\.pt", path.name))
    with suppress(Unreadable):
        return read_header(str(path)).format != SHEET
    return True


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
