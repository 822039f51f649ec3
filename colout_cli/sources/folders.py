"""An image folder as a source: its splits, classes, masks and texts."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from colout_cli.errors import Unreadable, counted, some
from colout_cli.formats.schema import Manifest
from colout_cli.formats.tables import read_transcript
from colout_cli.sources.joining import join_tables
from colout_cli.sources.listing import Listing, holds_images, is_hidden, is_image_name
from colout_cli.sources.masks import IMAGES, MASKS, MaskFolder, folder_of, masks_beside, places_of
from colout_cli.sources.options import ReadOptions
from colout_cli.sources.origins import derived_folders
from colout_cli.sources.samples import NO_LABEL, Samples, Source, split_suffix
from colout_cli.sources.splits import NO_SPLIT, are_splits, sibling_splits


class ImageFolder:
    """Fills a source from the `names` of the files below `root`."""

    def __init__(
        self,
        source: Source,
        root: Path,
        names: list[str],
        options: ReadOptions,
    ) -> None:
        self.source, self.root, self.names, self.options = source, root, names, options
        self.outputs = outputs = source.outputs
        self.is_one_file = source.path.is_file()
        self.known: list[str] = next((m.record["classes"] for m in outputs.values()), [])
        self.siblings = [] if self.is_one_file else sibling_splits(root)
        images = names[:1] if self.is_one_file else list(filter(is_image_name, names))
        places = places_of(images)
        self.places = {folder: place for folder, place in places.items() if place.role == IMAGES}
        self.keys = [name for name in images if folder_of(name) in self.places]
        if others := [name for name in images if places[folder_of(name)].role == "other"]:
            count = counted(len(others), "image")
            source.notes.append(f"{count} beside {IMAGES}/ and {MASKS}/ not read: {some(others)}")

    def fill(self) -> None:
        root = os.path.join(self.root, "")
        self.source.samples = Samples.of(self.keys, files=[root + key for key in self.keys])
        self._read_tree()
        self._pair_masks()
        self._read_transcripts()
        self._join_tables()

    def _read_tree(self) -> None:
        """Splits and classes from the first levels of folders."""
        parents = list(map(folder_of, self.keys))
        levels = {name: place.tree.split("/")[:-1] for name, place in self.places.items()}
        if are_splits({folders[0] for folders in levels.values() if folders}):
            self.source.samples.splits[:] = [(levels[name] or [NO_SPLIT])[0] for name in parents]
            levels = {name: folders[1:] for name, folders in levels.items()}
        named = {name: folders[0] for name, folders in levels.items() if folders}
        if not named:
            return
        ids = self._known_folders()
        new = sorted({*named.values(), *self._sibling_classes()} - set(ids))  # as in `ImageFolder`
        ids |= {folder: label for label, folder in enumerate(new, len(self.known))}
        self.source.classes = [*self.known, *new]
        self.source.class_folders = {folder: ids[folder] for folder in sorted(set(named.values()))}
        labels = {name: ids[folder] for name, folder in named.items()}
        self.source.samples.labels[:] = [labels.get(name, NO_LABEL) for name in parents]
        self.source.labelled_by = "folders"

    def _known_folders(self) -> dict[str, int]:
        """Our own folders, such as `0-Zero`, stand for the ids that their manifest gives."""
        ids = {name: label for label, name in enumerate(self.known)}
        for manifest in filter(None, [*self.outputs.values(), *map(Manifest.read, self.siblings)]):
            classes = manifest.record["classes"]
            for folder, label in manifest.folders.items():
                if classes == self.known or classes[label] in ids:
                    ids[folder] = label if classes == self.known else ids[classes[label]]
        return ids

    def _sibling_classes(self) -> Iterator[str]:
        for split in self.siblings:
            if self.known and Manifest.read(split):  # two outputs, each with its own classes
                continue
            folders = _image_folders(split)
            names = {folder.name.lower(): folder for folder in folders}
            if IMAGES in names and (MASKS in names or len(names) == 1):
                folders = _image_folders(names[IMAGES])
            yield from (folder.name for folder in folders)

    def _pair_masks(self) -> None:
        given = self.options.masks or (None if self.is_one_file else masks_beside(self.root))
        if not given and not any(place.masks for place in self.places.values()):
            return
        self.source.paired_folders = not given or all(p.images for p in self.places.values())
        masks = self.source.samples.masks
        masks_in = cache(lambda folder: MaskFolder(Path(os.path.abspath(folder))))
        for index, key in enumerate(self.keys):
            place = self.places[folder := folder_of(key)]
            try:
                if given:
                    masks[index] = masks_in(given).find(key, place.tree + key[len(folder) :], key)
                elif place.masks:
                    masks[index] = masks_in(self.root / place.masks).find(
                        key, key[len(place.images) :]
                    )
            except Unreadable as error:
                self._give_up(index, error)

    def _read_transcripts(self) -> None:
        texts = {n[:-4]: n for n in self.names if n[-4:].lower() == ".txt"}
        texts |= {stem[:-3]: n for stem, n in texts.items() if stem[-3:].lower() == ".gt"}
        for index, key in enumerate(self.keys if texts else ()):
            stem = split_suffix(key)[0]
            line = stem[:-4] if stem[-4:].lower() in (".bin", ".nrm") else stem
            if name := texts.get(stem) or texts.get(line):
                try:
                    self.source.samples.texts[index] = read_transcript(f"{self.root}/{name}")
                except Unreadable as error:
                    cause = f"its text {name} is unusable: {error.cause}"
                    self._give_up(index, Unreadable(key, cause, error.fix))

    def _join_tables(self) -> None:
        above = [folder for folder in self.outputs if folder in self.root.parents]
        if self.siblings or (self.root.name.lower() == IMAGES and not self.is_one_file):
            above.append(self.root.parent)
        join_tables(
            self.source,
            self.root,
            self.keys,
            self.names,
            self.options.labels,
            above=above,
            siblings=self.siblings,
            outputs=self.outputs,
        )

    def _give_up(self, index: int, error: Unreadable) -> None:
        if self.source.samples.files[index] is not None:
            self.source.samples.files[index] = None
            self.source.unreadable.append(error)


def _image_folders(folder: Path) -> list[Path]:
    """The folders in it that hold images, except for outputs that were made from the others."""
    found = [path for path in folder.iterdir() if not is_hidden(path.name) and holds_images(path)]
    if not any(map(Manifest.read, found)):
        return found
    listing = Listing(folder)
    derived = derived_folders(folder, list(listing), listing.manifests)
    return [path for path in found if f"{path.name}/" not in derived]
