"""Version 1 of our own files: shards, batches and the manifest. See docs/file-format.md."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, TypedDict

import numpy as np
import xxhash

from colout_cli.errors import DataError, Unreadable, cause_of
from colout_cli.formats.atomic import writing

FORMAT = "colout"
VERSION = 1
MANIFEST = "colout.json"

Record = dict[str, Any]
"""What an output says of itself: `meta` in a file, and most of the manifest."""


class Origin(TypedDict):
    """One source that an output was made from, directly or by way of other outputs."""

    files: dict[str, str]
    """A digest of each of a few files, by their path in the source."""
    outputs: list[str]
    """The identities of the outputs that the source consisted of."""
    place: str | None
    """A digest of the source's path, if the output was written in that folder, or by that file."""


class LostManifest(Unreadable):
    """A manifest that is empty, cut off or partly zero, as after a power cut."""


_Check = Callable[[Any], bool]


def _is(*kinds: type | None) -> _Check:
    return lambda value: (None if value is None else type(value)) in kinds


def _list_of(check: _Check, optional: bool = False) -> _Check:
    return lambda value: (
        all(map(check, value)) if isinstance(value, list) else optional and value is None
    )


def _has_texts(*keys: str) -> _Check:
    return lambda value: (
        isinstance(value, dict) and all(isinstance(value.get(k), str) for k in keys)
    )


def _is_origin(value: Any) -> bool:
    files = value.get("files") if isinstance(value, dict) else None
    texts = _list_of(_is(str))
    return (
        isinstance(files, dict)
        and texts([*files.values()])
        and texts(value.get("outputs"))
        and _is(str, None)(value.get("place", 0))
    )


_DTYPES = ["bfloat16", *(np.dtype(code).name for code in "bBhHiIqQefdg")]
_RECORD_FIELDS = {
    "version": lambda value: value == VERSION,
    "kind": _is(str),
    "classes": _list_of(_is(str)),
    "channels": _is(int, None),
    "dtype": lambda value: value is None or value in _DTYPES,
    "mean": _list_of(_is(float), optional=True),
    "std": _list_of(_is(float), optional=True),
    "steps": _list_of(_has_texts("step")),
    "skipped": _list_of(_has_texts("key", "cause")),
}
_MANIFEST_FIELDS = {
    "complete": _is(bool),
    "files": _list_of(_is(str)),
    "fingerprint": _is(dict),
    "folders": _is(dict),
    "inside_source": _is(bool),
}


def is_ours(record: object, where: Path) -> bool:
    """Whether `record` is of our format; raises if it is, but too new or damaged."""
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        return False
    version = record.get("version")
    if isinstance(version, int) and version > VERSION:
        raise DataError(
            f"{where} has format version {version}, and this colout reads up to {VERSION}.",
            "Install a newer colout from its repository.",
        )
    _check_fields(record, _RECORD_FIELDS, where)
    if len(record["mean"] or ()) != len(record["std"] or ()):
        raise _damaged(where, "`mean` and `std` do not agree")
    if not _list_of(_is_origin)(record.get("origins", [])):
        raise _damaged(where, "`origins` is wrong")
    return True


def record_in(tree: Any, where: Path) -> Record | None:
    """The `meta` of a shard or batch; None for someone else's file."""
    meta = tree.get("meta") if isinstance(tree, dict) else None
    return meta if is_ours(meta, where) else None


def save_tensors(content: dict[str, Any], path: Path) -> None:
    import torch

    with writing(path) as file:  # an open file, since a path's name would end up in the bytes
        torch.save(content, file)


@dataclass
class Manifest:
    record: Record
    complete: bool
    files: list[str]
    """Everything that the run writes, relative to the folder."""
    fingerprint: dict[str, Any]
    folders: dict[str, int] = field(default_factory=dict)
    """The class id of each class folder."""
    inside_source: bool = False
    origins: list[Origin] = field(default_factory=list)
    """Version 0.1.0 recorded none."""

    @cached_property
    def identity(self) -> str:
        """It tells this output from those with other settings or inputs."""
        return xxhash.xxh3_64_hexdigest(json.dumps(self.fingerprint, sort_keys=True).encode())

    @classmethod
    def read(cls, folder: Path) -> "Manifest | None":
        path = folder / MANIFEST
        try:
            record = json.loads(data := path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, RecursionError) as error:
            if isinstance(error, ValueError) and _starts_like_ours(data):
                cause = "its record of the output is damaged (it is empty, cut off or partly zero)"
                raise LostManifest(
                    str(path), cause, "Run the command that made it again, or move its folder away."
                ) from None
            raise _damaged(path, cause_of(error)) from None
        if not is_ours(record, path):
            raise _damaged(path, "`format` is missing or wrong")
        _check_fields(record, _MANIFEST_FIELDS, path)
        own = {key: record.pop(key) for key in (*_MANIFEST_FIELDS, "origins") if key in record}
        manifest = cls(record, **own)
        if not all(map(_stays_inside, manifest.files)):
            raise _damaged(path, "it lists a file outside its folder")
        if not all(n in range(len(record["classes"])) for n in manifest.folders.values()):
            raise _damaged(path, "a folder has no class")
        return manifest

    def write(self, folder: Path) -> None:
        content = self.record | {each.name: getattr(self, each.name) for each in fields(self)[1:]}
        content["files"] = content.pop("files")  # last, as it is long
        with writing(folder / MANIFEST) as file:
            file.writelines(map(str.encode, json.JSONEncoder(indent=1).iterencode(content)))
            file.write(b"\n")


def _starts_like_ours(data: bytes) -> bool:
    """Whether it starts like a manifest, as far as it goes before its end or a zero."""
    start = f'{{\n "format": "{FORMAT}"'.encode()
    return start.startswith(data[: len(start)].partition(b"\0")[0])


def _stays_inside(name: str) -> bool:
    """Whether a relative path with `/` names something below its folder."""
    plain = bool(name) and name[0] != "/" and "\0" not in name
    return plain and (".." not in name or ".." not in PurePosixPath(name).parts)


def _check_fields(record: Record, checks: dict[str, _Check], where: Path) -> None:
    for key, check in checks.items():
        if key not in record or not check(record[key]):
            raise _damaged(where, f"`{key}` is missing or wrong")


def _damaged(where: Path, cause: str) -> Unreadable:
    fix = "Restore the file, or delete this output and make it again."
    return Unreadable(str(where), f"its record of the output is damaged ({cause})", fix)
