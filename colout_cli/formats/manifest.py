"""`colout.json`, which lists the files of an output folder. See docs/file-format.md."""

import json
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path, PurePosixPath

import xxhash

from colout_cli.errors import DataError, Unreadable, cause_of
from colout_cli.formats.atomic import writing
from colout_cli.formats.record import (
    FORMAT,
    Origin,
    Record,
    StoredFingerprint,
    as_plain,
    as_typed,
    damaged_record,
    is_ours,
)
from colout_cli.formats.storage import DISK, Storage

MANIFEST = "colout.json"
DEEPEST_PART = 4
"""How many levels above a path its output's manifest is looked for."""


class LostManifest(Unreadable):
    """A manifest that is empty, cut off or partly zero, as after a power cut."""


@dataclass(frozen=True, kw_only=True)
class Manifest:
    record: Record
    """In the file, the record's fields stand beside the others."""
    complete: bool
    fingerprint: StoredFingerprint
    folders: dict[str, int]
    """The class id of each class folder."""
    splits: list[str] = field(default_factory=list)
    """The names of the folders that are splits. Version 1 does not have them."""
    inside_source: bool
    origins: list[Origin] = field(default_factory=list)
    """Version 0.1.0 recorded none."""
    files: list[str]
    """Everything that the run writes, relative to the folder."""

    @cached_property
    def identity(self) -> str:
        """A digest that tells this output from those with other settings or inputs."""
        text = json.dumps(as_plain(self.fingerprint), sort_keys=True)
        return xxhash.xxh3_64_hexdigest(text.encode())

    @classmethod
    def read(cls, folder: Path, storage: Storage = DISK) -> Manifest | None:
        """The folder's manifest, or None if it has none. A damaged one raises `Unreadable`."""
        path = folder / MANIFEST
        try:
            with storage.open(path) as file:
                plain = json.loads(data := file.read())
        except FileNotFoundError, NotADirectoryError:
            return None
        except (OSError, ValueError, RecursionError) as error:
            if isinstance(error, ValueError) and _starts_like_ours(data):
                cause = "its record of the output is damaged (it is empty, cut off or partly zero)"
                raise LostManifest(
                    str(path), cause, "Run the command that made it again, or move its folder away."
                ) from None
            raise damaged_record(path, cause_of(error)) from None
        if not is_ours(plain, path):
            raise damaged_record(path, "`format` is missing or wrong")
        own = {each.name: plain.pop(each.name) for each in fields(cls) if each.name in plain}
        manifest = as_typed(own | {"record": as_typed(plain, Record, path)}, cls, path)
        if not all(map(_stays_inside, manifest.files)):
            raise damaged_record(path, "it lists a file outside its folder")
        if not all(
            0 <= label < len(manifest.record.classes) for label in manifest.folders.values()
        ):
            raise damaged_record(path, "a folder has no class")
        return manifest

    def write(self, folder: Path) -> None:
        plain = as_plain(self)
        pieces = json.JSONEncoder(indent=1).iterencode(plain.pop("record") | plain)
        with writing(folder / MANIFEST) as file:
            file.writelines(map(str.encode, pieces))
            file.write(b"\n")


def enclosing_output(path: Path, storage: Storage = DISK) -> tuple[Path, Manifest] | None:
    """The output that `path` is a part of, such as one split of an augmented folder."""
    for folder in path.parents[:DEEPEST_PART]:
        if manifest := Manifest.read(folder, storage):
            part = path.relative_to(folder).as_posix() + "/"
            wrote_it = any(f"{name}/".startswith(part) for name in manifest.files)
            return (folder, manifest) if wrote_it else None
    return None


def unfinished_output(folder: Path) -> DataError:
    return DataError(
        f"{folder} is an unfinished output.", "Run the command that made it again, to finish it."
    )


def _starts_like_ours(data: bytes) -> bool:
    """Whether it starts like a manifest, as far as it goes before its end or a zero."""
    start = f'{{\n "format": "{FORMAT}"'.encode()
    return start.startswith(data[: len(start)].partition(b"\0")[0])


def _stays_inside(name: str) -> bool:
    """Whether a relative path with `/` names something below its folder."""
    plain = bool(name) and name[0] != "/" and "\0" not in name
    return plain and (".." not in name or ".." not in PurePosixPath(name).parts)
