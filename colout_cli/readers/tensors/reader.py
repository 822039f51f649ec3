"""Tensor files as one source. Each file holds any number of samples."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from colout_cli.errors import DataError, Unreadable, some
from colout_cli.fields import MASKS
from colout_cli.formats.tensors import load_tensors, verify_checksums
from colout_cli.formats.tensors.kinds import has_tensor_name
from colout_cli.formats.tensors.tree import Tensor, node_at, tensors_in
from colout_cli.layout.masks.choice import mask_files_refused
from colout_cli.layout.origins import derived_files, derived_note
from colout_cli.layout.stored_labels import has_labels
from colout_cli.ops.arrays import Size
from colout_cli.options.reading import ReadOptions
from colout_cli.readers.tensors import foreign
from colout_cli.readers.tensors.file_names import Partners, in_reading_order
from colout_cli.readers.tensors.one_file import FileSamples, samples_in_file
from colout_cli.readers.tensors.pickle_folders import settle_pickles
from colout_cli.readers.tensors.stacks import Stack
from colout_cli.runtime.workers import Workers
from colout_cli.samples.listing import Listing
from colout_cli.samples.reader import Block, Contents, OnError, Reader, StoredFile
from colout_cli.samples.table import Samples


class TensorReader(Reader):
    """A sample's location is the `Stack` of its file, and so is its entry in the masks' column."""

    kind = "tensors"
    output_kinds = ("shards", "batches", "batch")
    default_format = "pt"
    samples_per_task = 16384
    marks_alpha = False
    takes_mask_files = False
    has_splits_in_names = True
    scales_with_threads = True

    @classmethod
    def is_data_file(cls, name: str) -> bool:
        return has_tensor_name(name)

    def find_samples(
        self, listing: Listing, names: list[str], options: ReadOptions, workers: Workers
    ) -> Contents:
        names, strays, defects = in_reading_order(listing, names)
        label_files = self._label_files(listing, names, options)
        found, unreadable = {}, []
        workers.progress.start("Opening files", len(label_files), "files")
        for name, label_file in label_files.items():
            path = listing.path if listing.is_one_file else listing.root / name
            try:
                found[name] = samples_in_file(self, path, name, label_file, options)
            except Unreadable as error:
                if listing.is_one_file:
                    raise
                unreadable.append(type(error)(name, error.cause, error.fix))
            workers.progress.advance(1)
        notes = settle_pickles(listing, found, unreadable, options)
        derived = _batches_made_from_the_others(listing, found)
        for name in derived:
            del found[name]
        _require_same_normalization(listing, found)
        stamps = [
            (name, self.storage.stamp(path))
            for name in found
            for path in filter(None, (listing.root / name, label_files[name]))
        ]
        files = list(found.values())
        record = files[0].record if files else None
        is_labelled = record or any(has_labels(each.labels) for each in files)
        return Contents(
            Samples.join([each.samples for each in files] or [Samples.of(self, [])]),
            stored_labels=[each.labels for each in files] if is_labelled else None,
            takes_labels_option=foreign.gives_label_file(options),
            takes_label_column=_have_label_column(listing, found, options),
            record=record,
            records={name: each.record for name, each in found.items() if each.record},
            stamps="".join(f"{n!a} {s.size} {s.modified}" for n, s in stamps).encode(),
            file_bytes=sum(stamp.size for _, stamp in stamps),
            tensor_files=[listing.root / name for name in found],
            unread_files=strays,
            unreadable=unreadable,
            defects=defects,
            notes=[*notes, derived_note(derived)] if derived else notes,
        )

    def read(self, samples: Samples, on_error: OnError, verify: bool) -> Iterator[Block]:
        by_stack: dict[Stack, list[int]] = {}
        for at, stack in enumerate(samples.locations.tolist()):
            by_stack.setdefault(stack, []).append(at)
        for stack, places in by_stack.items():
            try:
                if verify:
                    verify_checksums(stack.path, self.storage)
            except Unreadable as error:
                on_error(Unreadable(stack.file_name, error.cause, error.fix))
                continue
            positions, tree = np.array(places), load_tensors(stack.path, self.storage).tree
            for run, images, masks in stack.read(tree, samples.rows[positions]):
                fields = {} if masks is None else {MASKS.name: masks}
                yield Block(positions[run], images, bool(samples.alpha[positions[run][0]]), fields)

    def file_names(self, samples: Samples) -> list[str]:
        return [stack.file_name for stack in samples.locations.tolist()]

    def paths(self, samples: Samples) -> list[str]:
        return [str(stack.path) for stack in dict.fromkeys(samples.locations.tolist())]

    def makes_a_class(self, path: Path, options: ReadOptions) -> bool:
        """A checkpoint does not, and neither does a batch that colout wrote."""
        found = self._peek(path, options)
        return found is not None and found.record is None

    def class_names_in(self, path: Path, options: ReadOptions) -> list[str]:
        found = self._peek(path, options)
        return found.labels.classes if found else []

    def stored_padding(self, samples: Samples, at: int) -> tuple[Size, Size] | None:
        if not (stack := samples.locations[at]).padded:
            return None
        tree = load_tensors(stack.path, self.storage).tree
        top, left = tree["offsets"].raw[samples.rows[at]].tolist()
        return tree["images"].shape[2:], (top, left)

    def stored_files(self, samples: Samples) -> list[StoredFile]:
        files = []
        for stack, count in Counter(samples.locations.tolist()).items():
            images = node_at(load_tensors(stack.path, self.storage).tree, stack.name)
            tensors = [tensor for _, tensor in tensors_in(images)]
            shape = list(images.shape) if isinstance(images, Tensor) else None
            values = sum(tensor.raw.size for tensor in tensors)
            files.append(
                StoredFile(stack.path.name, count, shape, tensors[0].dtype, values, stack.name)
            )
        return files

    def _peek(self, path: Path, options: ReadOptions) -> FileSamples | None:
        """The samples of a file outside the source, or None if it holds no images."""
        label_file = Partners(self.storage).find(path, foreign.LABELS)
        try:
            return samples_in_file(self, path, path.name, label_file, options)
        except Unreadable:
            return None

    def _label_files(
        self, listing: Listing, names: list[str], options: ReadOptions
    ) -> dict[str, Path | None]:
        """For each file of images, the file of its labels. Files of labels are left out."""
        partners, root = Partners(self.storage), listing.root
        masks = {
            n: partners.find(root / n, foreign.MASKS) for n in names if not listing.is_one_file
        }
        if (masked := next(filter(masks.get, masks), None)) and not options.no_masks:
            raise mask_files_refused(listing.path, masked)
        given = options.labels if foreign.gives_label_file(options) else None
        found = {name: given or partners.find(root / name, foreign.LABELS) for name in names}
        taken = {Partners.identity(path) for path in (*found.values(), *masks.values()) if path}
        return {
            n: f for n, f in found.items() if not taken or Partners.identity(root / n) not in taken
        }


def _have_label_column(
    listing: Listing, found: dict[str, FileSamples], options: ReadOptions
) -> bool:
    """It must be all files or none, as the others would bring in labels of another kind."""
    lacking = [name for name, each in found.items() if not each.has_label_column]
    if 0 < len(lacking) < len(found):
        raise DataError(
            f"In {listing.path}, `{options.label_column}` is missing from {some(lacking)}.",
            "Choose labels that all files have, or keep those files in another folder.",
        )
    return len(lacking) < len(found)


def _batches_made_from_the_others(listing: Listing, found: dict[str, FileSamples]) -> list[str]:
    records = {name: each.record for name, each in found.items() if each.record}
    batches = {name: record for name, record in records.items() if record.kind == "batch"}
    derived = derived_files(listing, [*found], batches) if batches else []
    return derived if len(derived) < len(found) else []


def _require_same_normalization(listing: Listing, found: dict[str, FileSamples]) -> None:
    examples: dict[object, str] = {}
    for name, (_, _, record, _) in found.items():
        units = (*record.mean, *record.std) if record and record.mean and record.std else None
        examples.setdefault(units, Path(name).name)
    if len(examples) > 1:
        first, other, *_ = examples.values()
        raise DataError(
            f"{first} and {other} in {listing.path} were not normalized alike.",
            "Keep them in separate folders, or make them again with the same settings.",
        )
