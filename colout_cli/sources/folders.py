"""An image folder as a source: its splits, classes, masks, texts and tables."""

import os
from collections.abc import Iterator
from pathlib import Path

from colout_cli.errors import Unreadable, counted, some
from colout_cli.formats.schema import Manifest
from colout_cli.formats.tables import TABLE_NAMES, read_table, read_transcript
from colout_cli.sources.labels import Join
from colout_cli.sources.listing import holds_images, is_hidden, is_image_name
from colout_cli.sources.masks import IMAGES, MASKS, MaskFolder, masks_beside, paired_folders
from colout_cli.sources.options import ReadOptions
from colout_cli.sources.samples import NO_LABEL, Samples, Source, split_suffix
from colout_cli.sources.splits import NO_SPLIT, are_splits, sibling_splits


class ImageFolder:
    """Fills a source from the `names` of the files below `root`."""

    def __init__(
        self,
        source: Source,
        root: Path,
        names: list[str],
        outputs: dict[Path, Manifest],
        options: ReadOptions,
    ) -> None:
        self.source, self.root, self.names, self.options = source, root, names, options
        self.outputs = outputs
        """The earlier outputs that it lies in or holds."""
        self.is_one_file = source.path.is_file()
        self.known: list[str] = next(
            (manifest.record["classes"] for manifest in outputs.values()), []
        )
        self.siblings = [] if self.is_one_file else sibling_splits(root)
        images = names[:1] if self.is_one_file else list(filter(is_image_name, names))
        self.pairs = paired_folders(images)
        self.keys = self._without_masks(images) if self.pairs else images

    def fill(self) -> None:
        root = os.path.join(self.root, "")
        self.source.samples = Samples.of(self.keys, files=[root + key for key in self.keys])
        self.source.paired_folders = bool(self.pairs)
        self._read_tree()
        self._pair_masks()
        self._read_transcripts()
        self._join_tables()

    def _without_masks(self, images: list[str]) -> list[str]:
        inside, masks = tuple(self.pairs), tuple(self.pairs.values())
        levels = tuple(folder[: -len(IMAGES) - 1] for folder in self.pairs)
        others = [n for n in images if n.startswith(levels) and not n.startswith(inside + masks)]
        if others:
            count = counted(len(others), "image")
            self.source.notes.append(
                f"{count} outside {IMAGES}/ and {MASKS}/ not read: {some(others)}"
            )
        return [name for name in images if name.startswith(inside) or not name.startswith(levels)]

    def _tree_path(self, key: str) -> str:
        """The key without its `images/`, which is neither a split nor a class."""
        for folder in self.pairs:
            if key.startswith(folder):
                return folder[: -len(IMAGES) - 1] + key[len(folder) :]
        return key

    def _read_tree(self) -> None:
        """Splits and classes from the first levels of folders."""
        parents = [key.rpartition("/")[0] for key in self.keys]
        levels = {
            name: self._tree_path(f"{name}/").split("/")[:-1] if name else []
            for name in set(parents)
        }
        if are_splits({folders[0] for folders in levels.values() if folders}):
            self.source.samples.splits[:] = [(levels[name] or [NO_SPLIT])[0] for name in parents]
            levels = {name: folders[1:] for name, folders in levels.items()}
        named = {name: folders[0] for name, folders in levels.items() if folders}
        if not named:
            return
        # Our own folders, such as `0-Zero`, stand for the ids that their manifest gives.
        ids = {name: label for label, name in enumerate(self.known)}
        for manifest in self.outputs.values():
            classes = manifest.record["classes"]
            for folder, label in manifest.folders.items():
                if classes == self.known or classes[label] in ids:
                    ids[folder] = label if classes == self.known else ids[classes[label]]
        folders = {*named.values(), *([] if self.known else self._sibling_classes())}
        new = sorted(folders - set(ids))  # the order of `ImageFolder`
        ids |= {folder: label for label, folder in enumerate(new, len(self.known))}
        self.source.classes = [*self.known, *new]
        self.source.class_folders = {folder: ids[folder] for folder in sorted(set(named.values()))}
        labels = {name: ids[folder] for name, folder in named.items()}
        self.source.samples.labels[:] = [labels.get(name, NO_LABEL) for name in parents]
        self.source.labelled_by = "folders"

    def _sibling_classes(self) -> Iterator[str]:
        for split in self.siblings:
            images = next((path for path in split.iterdir() if masks_beside(path)), split)
            for folder in images.iterdir():
                if not is_hidden(folder.name) and holds_images(folder):
                    manifest = Manifest.read(folder)
                    if manifest is None or not manifest.inside_source:
                        yield folder.name

    def _pair_masks(self) -> None:
        given = self.options.masks or (None if self.is_one_file else masks_beside(self.root))
        if given and not self.pairs:
            folders = {"": MaskFolder(Path(os.path.abspath(given)))}
        else:
            folders = {
                images: MaskFolder(Path(os.path.abspath(given)) if given else self.root / masks)
                for images, masks in self.pairs.items()
            }
        for prefix, folder in folders.items():
            for index, key in enumerate(self.keys):
                if key.startswith(prefix):
                    name = self._tree_path(key) if given else key[len(prefix) :]
                    try:
                        self.source.samples.masks[index] = folder.find(name, key)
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
        given = self.options.labels
        above = [folder for folder in self.outputs if folder in self.root.parents]
        if self.siblings or masks_beside(self.root):
            above.append(self.root.parent)
        tables = [self.root / n for n in self.names if n.rpartition("/")[2].lower() in TABLE_NAMES]
        tables += [table for folder in dict.fromkeys(above) for table in _tables_in(folder)]
        if given:  # it replaces the folder's own tables, but what an earlier run carried stays
            tables = [table for table in tables if table.parent in self.outputs]
        if not tables and not given:
            return
        join = Join(self.root, self.keys)
        for table in tables:
            join.add(table)
        if given:
            carried, join.labels = join.labels, set()
            join.add(Path(os.path.abspath(given)), named_by_user=True)
            replaced = bool(join.labels)
            join.labels = {row.label for row in join.rows.values() if row.label} | (
                join.labels or carried
            )
            join.apply(self.source, [] if replaced else self.known)
        else:
            beside = (table for split in self.siblings for table in _tables_in(split))
            labels = [row.label for table in beside for row in read_table(table) if row.label]
            join.apply(self.source, self.known, labels)

    def _give_up(self, index: int, error: Unreadable) -> None:
        if self.source.samples.files[index] is not None:
            self.source.samples.files[index] = None
            self.source.unreadable.append(error)


def _tables_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.name.lower() in TABLE_NAMES)
