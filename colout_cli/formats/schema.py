"""Version 1 of our own files: shards, batches and the manifest. See docs/file-format.md."""

import json
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from colout_cli.errors import DataError, Unreadable, cause_of
from colout_cli.formats.atomic import writing

FORMAT = "colout"
VERSION = 1
MANIFEST = "colout.json"

Record = dict[str, Any]
"""What an output says of itself: `meta` in a file, and most of the manifest."""

_NONE = type(None)
_RECORD_TYPES: dict[str, tuple[type, ...]] = {
    "kind": (str,),
    "channels": (int, _NONE),
    "dtype": (str, _NONE),
}
_RECORD_LISTS = {"classes": str, "steps": dict, "mean": float, "std": float, "skipped": dict}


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
    wrong = [key for key, types in _RECORD_TYPES.items() if not isinstance(record.get(key), types)]
    wrong += [key for key, kind in _RECORD_LISTS.items() if not _all_are(record.get(key), kind)]
    wrong += [key for key in ("classes", "steps") if record.get(key) is None]
    if version != VERSION or wrong:
        raise _damaged(where, f"`{(wrong or ['version'])[0]}` is missing or wrong")
    if not all(isinstance(step.get("step"), str) for step in record["steps"]):
        raise _damaged(where, "a step has no name")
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

    @classmethod
    def read(cls, folder: Path) -> "Manifest | None":
        path = folder / MANIFEST
        try:
            record = json.loads(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, RecursionError) as error:
            raise _damaged(path, cause_of(error)) from None
        if not is_ours(record, path):
            raise _damaged(path, "`format` is missing or wrong")
        types = {"complete": bool, "files": list, "fingerprint": dict, "folders": dict}
        for key, kind in (types | {"inside_source": bool}).items():
            if not isinstance(record.get(key), kind):
                raise _damaged(path, f"`{key}` is missing or wrong")
        manifest = cls(record, *(record.pop(key) for key in (*types, "inside_source")))
        if not all(isinstance(name, str) and stays_inside(name) for name in manifest.files):
            raise _damaged(path, "it lists a file outside its folder")
        if not all(n in range(len(record["classes"])) for n in manifest.folders.values()):
            raise _damaged(path, "a folder has no class")
        return manifest

    def write(self, folder: Path) -> None:
        content = self.record | {key: value for key, value in vars(self).items() if key != "record"}
        content["files"] = content.pop("files")  # last, as it is long
        with writing(folder / MANIFEST) as file:
            file.write(json.dumps(content, indent=1).encode() + b"\n")


def stays_inside(name: str) -> bool:
    """Whether a relative path with `/` names something below its folder."""
    plain = bool(name) and name[0] != "/" and "\0" not in name
    return plain and (".." not in name or ".." not in PurePosixPath(name).parts)


def _all_are(items: object, kind: type) -> bool:
    return items is None or (isinstance(items, list) and all(isinstance(i, kind) for i in items))


def _damaged(where: Path, cause: str) -> Unreadable:
    fix = "Restore the file, or delete this output and make it again."
    return Unreadable(str(where), f"its record of the output is damaged ({cause})", fix)
