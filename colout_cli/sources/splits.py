"""Telling splits from classes."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

from colout_cli.ops.arrays import Array
from colout_cli.sources.listing import holds_images

_FOLDERS = ("train", "training", "val", "valid", "validation", "test", "testing")
_IN_FILE_NAMES = {name: name for name in _FOLDERS} | {"t10k": "test"}
NO_SPLIT = "."
"""The split of files that lie beside split folders."""


def is_split(name: str) -> bool:
    return name.lower() in _FOLDERS


def is_train(name: str) -> bool:
    return name.lower().startswith("train")


def augmented_only(splits: Array) -> Array:
    """Which samples get ColOut and copies: among splits, those of `train`."""
    wanted = {name: name is None or is_train(name) for name in set(splits)}
    return np.array([wanted[name] for name in splits], bool)


def are_splits(folders: Collection[str]) -> bool:
    """A lone `train` among `car` and `ship` is a class."""
    count = sum(map(is_split, folders))
    return count >= 2 or 0 < count == len(folders)


def sibling_splits(folder: Path) -> list[Path]:
    """The other splits, if `folder` is one."""
    if not is_split(folder.name):
        return []
    others = (path for path in sorted(folder.parent.iterdir()) if path != folder)
    return [path for path in others if is_split(path.name) and holds_images(path)]


def split_of_tensor_file(name: str) -> str:
    """By a folder on its path, else by a word of its name, as in `x_train.npy`."""
    *folders, file = name.split("/")
    named = [folder for folder in folders if is_split(folder)]
    named += [_IN_FILE_NAMES[w] for w in re.split(r"[\W_]", file.lower()) if w in _IN_FILE_NAMES]
    return named[0] if named else NO_SPLIT
