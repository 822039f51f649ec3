"""The other splits of a source that is one split. They are listed only as far as a rule asks."""

from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

from colout_cli.formats.manifest import Manifest
from colout_cli.formats.storage import Storage
from colout_cli.layout.folders import Folder
from colout_cli.layout.origins import derived_folders
from colout_cli.layout.splits import splits_beside
from colout_cli.layout.words import is_split, means_images, mentions_masks, split_word, words_of
from colout_cli.options.reading import ReadOptions
from colout_cli.samples.listing import Listing, Walk, is_hidden
from colout_cli.samples.reader import Reader


def own_split_and_siblings(
    listing: Listing, reader: Reader, has_folders: bool
) -> tuple[Path | None, list[Path]]:
    """The folder of the split that the source is, if it is one, and those of the other splits.

    The source may be the folder that holds a split's files, as in `val/images` or `val/val`.
    """
    own = listing.root
    if split_word(own.parent.name) and not (is_split(own.name) and own.name != own.parent.name):
        is_plain = own.name == own.parent.name or means_images(own.name)
        if is_plain or (has_folders and _wraps_each_split(own, listing.storage)):
            own = own.parent
    if listing.is_one_file or not split_word(own.name):
        return None, []
    siblings = [path for path in splits_beside(own, listing.storage) if _holds_data(path, reader)]
    # Alone, `cars_test` is a split, and `test_tube` is none.
    is_named = is_split(own.name) or words_of(own.name)[-1] == split_word(own.name)
    return (own if siblings or is_named else None), siblings


class SiblingFolder(Folder):
    """A folder in another split. `image_folders` names the source's own folders beside masks."""

    def __init__(
        self, place: Path, listing: Listing, reader: Reader, image_folders: Collection[str]
    ) -> None:
        super().__init__(place.name)
        self._place, self._listing, self._reader = place, listing, reader
        self._image_folders = image_folders

    @cached_property
    def children(self) -> Sequence[SiblingFolder]:
        context = self._listing, self._reader, self._image_folders
        found = [SiblingFolder(path, *context) for path in self._data_folders()]
        has_masks = any(mentions_masks(each.name) for each in found)
        for each in found:
            if each.name in self._image_folders or (has_masks and means_images(each.name)):
                return each.children
        return found

    def is_class(self, options: ReadOptions) -> bool:
        """Whether any file in it would get the folder's label, if its split were the source."""
        reader = self._reader
        names = filter(reader.is_data_file, Walk(self._place, reader.storage))
        return any(reader.makes_a_class(self._place / name, options) for name in names)

    def _data_folders(self) -> list[Path]:
        """The folders in it that hold data, except for outputs that were made from the others."""
        storage, place = self._reader.storage, self._place
        found = [path for path in _folders_in(place, storage) if _holds_data(path, self._reader)]
        if not any(Manifest.read(path, storage) for path in found):
            return found
        walk = Walk(place, storage)
        derived = derived_folders(self._listing._replace(root=place), list(walk), walk.manifests)
        return [path for path in found if f"{path.name}/" not in derived]


def _wraps_each_split(folder: Path, storage: Storage) -> bool:
    """Whether it is alone in its split, and another split has a folder of the same name."""
    return _folders_in(folder.parent, storage) == [folder] and any(
        storage.is_folder(split / folder.name) for split in splits_beside(folder.parent, storage)
    )


def _folders_in(place: Path, storage: Storage) -> list[Path]:
    is_folder = storage.entries(place).is_folder
    return [
        place / name for name in sorted(filter(is_folder.get, is_folder)) if not is_hidden(name)
    ]


def _holds_data(folder: Path, reader: Reader) -> bool:
    """Whether a file of the reader's kind lies anywhere below the folder."""
    storage = reader.storage
    return storage.is_folder(folder) and any(map(reader.is_data_file, Walk(folder, storage)))
