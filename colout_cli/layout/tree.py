"""What the folders of a source stand for: splits, classes, or nothing."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from itertools import chain, compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from colout_cli.errors import DataError, counted, some
from colout_cli.formats.manifest import Manifest
from colout_cli.layout.doubts import doubt_about, notes_on_deeper_classes
from colout_cli.layout.folders import Folder, names_of
from colout_cli.layout.levels import Levels
from colout_cli.layout.siblings import SiblingFolder, own_split_and_siblings
from colout_cli.layout.splits import NO_SPLIT, pick_split, split_in_name, splits_named
from colout_cli.layout.words import composed, is_split, split_meant_by, split_word
from colout_cli.ops.arrays import Array
from colout_cli.options.reading import ReadOptions
from colout_cli.samples.listing import Listing, folder_of
from colout_cli.samples.reader import Contents
from colout_cli.samples.table import distinct, object_column


class Tree(NamedTuple):
    """Its first three columns have a row for each file that holds samples."""

    splits: Array
    """They are all None if the source has no splits."""
    class_folders: list[str | None]
    """The name of the folder that stands for the file's class, if there is one."""
    is_wanted: Array
    """It is False for the files that `--split` or `--only-masked` leaves out."""
    own_split: str | None
    """The one split that is read, if the source is its folder or file, or `--split` picks it."""
    siblings: Sequence[Path]
    """The folders of the other splits, if the source is the folder of one."""
    sibling_classes: Callable[[], Mapping[Path, set[str]]]
    """It lists the names of the class folders in each of the `siblings`."""
    reason: str
    """Where the splits come from."""
    class_place: str
    """The folder that holds the class folders, if that is one folder below the source."""
    doubt: DataError | None
    """If it is set, the folders can be read in two ways, and have been given no meaning."""
    notes: Sequence[str]

    def without_scenes(self) -> Tree:
        """For a set with masks. Folders that no two splits share are cities or videos."""
        pairs = {pair for pair in zip(self.splits, self.class_folders, strict=True) if pair[1]}
        if pairs:
            pairs |= {(at, name) for at, names in self.sibling_classes().items() for name in names}
        splits, names = {split for split, _ in pairs}, sorted({str(name) for _, name in pairs})
        if len(splits) < 2 or len(names) < len(pairs):
            return self
        note = (
            f"The folders {some(names)} are no classes, since no two splits share one; "
            "--folders splits, for the whole set, keeps them"
        )
        return self._replace(
            class_folders=[None] * len(self.splits), sibling_classes=dict, notes=[note]
        )


def read_tree(
    listing: Listing,
    contents: Contents,
    root: Folder,
    files: list[str],
    image_folders: Collection[str],
    options: ReadOptions,
) -> Tree:
    """`root` holds the `files` of the samples. `image_folders` are those that lie beside masks."""
    reader = contents.samples.reader
    own_folder, siblings = own_split_and_siblings(listing, reader, bool(root.children))
    levels = _levels_for(listing, image_folders, options)
    top = levels.inside(root) if options.folders == "classes" else levels.top(root)
    split_folders = _split_folders(levels, top, own_folder if siblings else None, options)
    if len(set(names_of(split_folders))) > 1:  # The source is a whole set, whatever its own name.
        own_folder, siblings = None, []

    has_classes = contents.stored_labels is None and options.folders != "plain"
    names = {Path(path).name for path in image_folders}
    others = {p: SiblingFolder(p, listing, reader, names) for p in siblings if has_classes}
    groups: list[list[Folder]] = []
    doubt = None
    if options.folders == "classes":
        groups = [top] if has_classes else []
    elif has_classes and root.children:
        levels = levels.knowing(root, set(split_folders), others.values())
        groups = _without_recorded_plain(listing, levels.class_folders(root, set(split_folders)))
        if not options.folders and listing.root not in listing.outputs:
            doubt = doubt_about(listing.path, levels, [] if split_folders else top, groups)
            groups = [] if doubt else groups

    folders = list(map(folder_of, files))
    class_of = _name_above(chain(*groups))
    splits = _splits_of_files(listing, contents, files, folders, split_folders, class_of)
    found = [name for name in distinct(splits) if name != NO_SPLIT]
    origin = "folder names" if split_folders else "words in paths"
    places = {folder_of(group[0].path[:-1]) for group in groups}
    tree = Tree(
        splits=splits if found else np.full(len(files), None),
        class_folders=list(map(class_of.get, folders)),
        is_wanted=np.ones(len(files), bool),
        own_split=own_folder.name if own_folder else _split_of_one_file(listing, contents),
        siblings=siblings,
        sibling_classes=cache(lambda: _classes_in(others, levels, {*class_of.values()}, options)),
        reason=f"{origin}: {some(found, 5)}" if found else "",
        class_place=places.pop() if len(places) == 1 else "",
        doubt=doubt,
        notes=[] if options.folders else list(notes_on_deeper_classes(levels, groups)),
    )
    return _only_split(tree, options.split, found, files, listing) if options.split else tree


def _only_split(
    tree: Tree, wanted: str, splits: list[str], files: list[str], listing: Listing
) -> Tree:
    picked = pick_split(wanted, splits or [*filter(None, [tree.own_split])], listing.path)
    if not splits:
        return tree
    loose = list(compress(files, tree.splits == NO_SPLIT))
    note = f"{counted(len(loose), 'file')} beside the splits not read: {some(loose)}"
    return tree._replace(
        own_split=picked,
        is_wanted=tree.splits == picked,
        reason=f"{tree.reason}; only {picked} is read",
        notes=[*tree.notes, note] if loose else tree.notes,
    )


def _classes_in(
    siblings: Mapping[Path, SiblingFolder], levels: Levels, own: set[str], options: ReadOptions
) -> dict[Path, set[str]]:
    """The class folders of each sibling. Only those that are not our `own` are looked into."""
    return {
        path: {
            folder.name
            for folder in chain(*levels.class_folders(sibling))
            if folder.name in own
            or (isinstance(folder, SiblingFolder) and folder.is_class(options))
        }
        for path, sibling in siblings.items()
    }


def _levels_for(listing: Listing, image_folders: Collection[str], options: ReadOptions) -> Levels:
    """An earlier output says which of its folders are classes and splits."""
    manifests = [] if options.folders else list(listing.outputs.values())
    return Levels(
        image_folders,
        classes=frozenset(composed(name) for each in manifests for name in each.folders),
        splits={name for each in manifests for name in each.splits},
    )


def _split_folders(
    levels: Levels, top: list[Folder], own_folder: Path | None, options: ReadOptions
) -> list[Folder]:
    if options.folders in ("splits", "classes"):
        return top if options.folders == "splits" else []
    if own_folder and len(top) == 1:  # In `val/train/`, the second name is a class.
        is_repeated = split_meant_by(top[0].name) == split_meant_by(own_folder.name)
        return levels.split_folders(top) if is_repeated else []
    found = levels.split_folders(top)
    if not found and options.split and splits_named(options.split, names_of(top)):
        return top if split_word(options.split) or levels.may_be_splits(top) else []
    return found


def _splits_of_files(
    listing: Listing,
    contents: Contents,
    files: list[str],
    folders: list[str],
    split_folders: list[Folder],
    class_of: Mapping[str, str],
) -> Array:
    """A file gets the split of its folder. The path of a tensor file can also tell it."""
    split_of = _name_above(split_folders)
    splits = [split_of.get(folder, NO_SPLIT) for folder in folders]
    if contents.samples.reader.has_splits_in_names and not listing.is_one_file:
        picked_parts = contents.samples.first_of_each_file().splits
        for at in (at for at, split in enumerate(splits) if split == NO_SPLIT):
            above = folders[at].split("/")[:-1]
            if contents.stored_labels is None:  # The rules have judged the folders down to a class.
                own_class = class_of.get(folders[at])
                above = above[above.index(own_class) + 1 :] if own_class else []
            splits[at] = next(filter(is_split, above), picked_parts[at]) or split_in_name(files[at])
    return object_column(splits)


def _split_of_one_file(listing: Listing, contents: Contents) -> str | None:
    samples = contents.samples
    if not (listing.is_one_file and samples.reader.has_splits_in_names and len(samples)):
        return None
    name: str = samples.splits[0] or split_in_name(listing.names[0])
    return None if name == NO_SPLIT else name


def _name_above(folders: Iterable[Folder]) -> dict[str, str]:
    """For the path of each of the folders, and of each below it, that folder's name."""
    return {each.path: folder.name for folder in folders for each in folder.with_descendants()}


def _without_recorded_plain(listing: Listing, groups: list[list[Folder]]) -> list[list[Folder]]:
    """If an output was written without class folders, the folders that it wrote are none."""
    for place, manifest in listing.outputs.items():
        if listing.root.is_relative_to(place) and groups and not manifest.folders:
            written = _folders_written(manifest, listing.root.relative_to(place))
            groups = [[each for each in group if each.path not in written] for group in groups]
    return list(filter(None, groups))


def _folders_written(manifest: Manifest, part: Path) -> set[str]:
    start = "".join(f"{name}/" for name in part.parts)
    files = (name[len(start) :] for name in manifest.files if name.startswith(start))
    return {folder.path for folder in Folder.tree_of("", files).with_descendants()}
