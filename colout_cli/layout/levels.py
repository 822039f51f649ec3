"""Finding the level of a folder tree that holds the splits, and the one that holds the classes."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from colout_cli.layout.folders import Folder, names_of
from colout_cli.layout.splits import are_splits
from colout_cli.layout.words import (
    composed,
    is_part,
    is_split,
    means_images,
    means_unlabelled,
    mentions_images,
    names_no_class,
    split_word,
)

FEW_FOLDERS = 5
"""A set has at most about so many splits. More folders side by side are classes."""


@dataclass(frozen=True)
class Levels:
    """The rules, and what is already known of some folders."""

    image_folders: Collection[str] = ()
    """The paths of folders that only keep images apart from their masks."""
    classes: frozenset[str] = frozenset()
    """Names that are known to be classes, in their composed form."""
    likely_classes: Collection[str] = ()
    """Names that some split has among other classes. Alone in another split, they are one too."""
    splits: Collection[str] = ()
    """Names that are known to be splits."""

    def inside(self, folder: Folder) -> list[Folder]:
        """The folders in it, where a folder like `images/` beside `masks/` is seen through."""
        return [
            each
            for child in folder.children
            for each in (self.inside(child) if child.path in self.image_folders else [child])
        ]

    def top(self, root: Folder) -> list[Folder]:
        """The first level that is more than a lone folder around the rest."""
        folders = self.inside(root)
        while len(folders) == 1 and (inner := self.inside(folders[0])):
            is_own_level = is_split(folders[0].name) and not _are_several_splits(inner)
            if is_own_level or self.are_known(folders):
                break
            folders = inner
        return folders

    def are_known(self, folders: Sequence[Folder]) -> bool:
        return self._has_class(folders) or any(each.name in self.splits for each in folders)

    def split_folders(self, top: Sequence[Folder]) -> list[Folder]:
        """They are the `top` level, or they lie in each of its folders, as in `cat/train/`."""
        if any(each.name in self.splits for each in top):
            return list(top)
        is_recorded_as_classes = all(composed(each.name) in self.classes for each in top)
        if are_splits(names_of(top)) and not is_recorded_as_classes:
            return list(top)
        nested, plain = [], []
        for folder in top:
            inner = self.top(folder) if folder.children else []
            # In `test/test/`, the outer folder is the split, and no class.
            if are_splits(names_of(inner)) and (len(inner) > 1 or not is_split(folder.name)):
                nested += inner
            else:
                plain.append(folder)
        if 2 * len(plain) > len(top) or not _are_several_splits(nested):
            return []
        return [*nested, *(folder for folder in plain if is_split(folder.name))]

    def may_be_splits(self, top: Sequence[Folder]) -> bool:
        """Whether folders that would pass for classes could as well be splits."""
        named = [folder for folder in top if is_split(folder.name)]
        if not named or len(top) == 1 or self._has_class(top):
            return False
        others_fit = all(split_word(each.name) or means_unlabelled(each.name) for each in top)
        holds_classes = any(
            len(self.inside(each)) > 1 or len(each.children) != len(self.inside(each))
            for each in named
        )
        return others_fit or ((holds_classes or len(named) > 1) and len(top) <= FEW_FOLDERS)

    def class_folders(self, root: Folder, splits: Collection[Folder] = ()) -> list[list[Folder]]:
        """The folders that stand for classes, in one group for each split or part."""
        groups, pending = [], [root]
        while pending:
            parent = pending.pop()
            if not (folders := self.inside(parent)):
                continue
            if any(each in splits for each in folders) or not self._are_classes(parent, folders):
                pending += folders
            else:
                groups.append(folders)
        return groups

    def knowing(
        self, root: Folder, splits: Collection[Folder], siblings: Iterable[Folder]
    ) -> Levels:
        """With the `likely_classes` of the source, and of the splits beside it."""
        groups = chain(self.class_folders(root, splits), *map(self.class_folders, siblings))
        names = {composed(each.name) for group in groups if len(group) > 1 for each in group}
        return replace(self, likely_classes=names)

    def _are_classes(self, parent: Folder, folders: Sequence[Folder]) -> bool:
        if self._has_class(folders):
            return True
        if len(folders) == 1:
            [name] = names_of(folders)
            if composed(name) in self.likely_classes and not means_images(name):
                return True
            return not (names_no_class(name) or name == parent.name or folders[0].children)
        names = names_of(folders)
        # A split can be split again, and an archive may hold a second copy of all the splits.
        may_be_splits = all(map(is_split, names)) or not split_word(parent.name)
        if may_be_splits and _are_several_splits(folders):
            return False
        # A plain `part1/` that holds only files could also be a class of machine parts.
        return not all(is_part(f.name) and (f.children or mentions_images(f.name)) for f in folders)

    def _has_class(self, folders: Sequence[Folder]) -> bool:
        return bool(self.classes) and any(composed(each.name) in self.classes for each in folders)


def _are_several_splits(folders: Sequence[Folder]) -> bool:
    names = set(names_of(folders))
    return len(names) > 1 and are_splits(names)
