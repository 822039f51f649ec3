"""The samples of one tensor file, which is our own shard or batch, or someone else's."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from colout_cli.errors import DataError, NoImages, UnclearImages, Unreadable
from colout_cli.fields import FIELDS, LABELS, MASKS, TEXTS
from colout_cli.fields.labels import NO_LABEL, type_of
from colout_cli.formats.record import Record, record_in
from colout_cli.formats.storage import Storage
from colout_cli.formats.tensors import load_tensors, verify_checksums
from colout_cli.formats.tensors.tree import Tensor, integers_of_shape, node_at, tensors_in
from colout_cli.layout.words import split_word
from colout_cli.ops.arrays import Array
from colout_cli.options.reading import ReadOptions
from colout_cli.readers.limits import check_pixel_count
from colout_cli.readers.tensors import foreign
from colout_cli.readers.tensors.axes import as_nchw
from colout_cli.readers.tensors.stacks import Stack
from colout_cli.samples.reader import Reader, StoredLabels
from colout_cli.samples.table import Samples, object_column


class FileSamples(NamedTuple):
    samples: Samples
    labels: StoredLabels
    record: Record | None = None
    has_label_column: bool = False
    """Whether its labels are the part that `--label-column` names."""


def samples_in_file(
    reader: Reader, path: Path, name: str, label_file: Path | None, options: ReadOptions
) -> FileSamples:
    """`name` is the file's path in its source, and a `label_file` replaces its own labels."""
    file = load_tensors(path, reader.storage)
    record = record_in(file.tree, path)
    if record and options.tensor in (None, "images"):
        found = _own_samples(reader, path, name, file.tree, record)
    else:
        labels = _load_labels(label_file, reader.storage) if label_file else None
        if file.format == "idx" and len(file.tree.shape) == 3:
            options = replace(options, layout=options.layout or "NHW")
        try:
            stack, labels = foreign.find_stack(path.absolute(), name, file.tree, options, labels)
            found = _foreign_samples(reader, stack, file.tree, labels, options)
        except DataError as error:
            kind = NoImages if isinstance(error, foreign.NothingToChoose) else UnclearImages
            raise kind(str(path), error.problem, error.fix) from None
    samples = found.samples
    largest = samples.sizes.prod(axis=1).argmax()
    height, width = samples.sizes[largest].tolist()
    bands = int(samples.bands[largest])
    check_pixel_count(str(path), (height, width), bands, options.max_image_pixels)
    formats = np.full(len(samples), None)
    formats.fill(file.format)
    return found._replace(samples=replace(samples, formats=formats))


def _load_labels(path: Path, storage: Storage) -> Any:
    """The images' own file is verified when pixels are read, and this one is never read again."""
    tree = load_tensors(path, storage).tree
    try:
        verify_checksums(path, storage)
    except Unreadable as error:
        raise Unreadable(error.where, f"in {path.name}, {error.cause}", error.fix) from None
    return tree


def _table(reader: Reader, stack: Stack, tree: Any, keys: Callable[[int], list[str]]) -> Samples:
    """The sizes and types of a stack's images. `keys` makes the keys, given their number."""
    node = node_at(tree, stack.name)
    masks = tensors_in(node_at(tree, stack.masks)) if stack.masks else ()
    if isinstance(node, Tensor):
        count, *shape = as_nchw(node.raw, stack.axes or "NCHW").shape
        shapes: Array = np.array([shape])
        dtypes = [stack.dtype(node)]
    else:
        items = [stack.item(entry) for entry in node]
        if any(len(view) != 1 for _, view in items):
            raise DataError(
                "an item of its list is not one image", "Give its layout with --layout."
            )
        count, shapes = len(items), np.array([view.shape[1:] for _, view in items])
        dtypes = [stack.dtype(tensor) for tensor, _ in items]
    return Samples.of(
        reader,
        keys(count),
        fields={MASKS.name: np.full(count, stack, object)} if stack.masks else {},
        locations=stack,
        rows=np.arange(count),
        sizes=shapes[:, 1:],
        bands=shapes[:, 0],
        dtypes=dtypes,
        wide_masks=any(mask.dtype not in ("uint8", "bool") for _, mask in masks),
    )


def _foreign_samples(
    reader: Reader, stack: Stack, tree: Any, labels: Any, options: ReadOptions
) -> FileSamples:
    name = stack.file_name.removesuffix(".gz")
    samples = _table(reader, stack, tree, lambda n: [f"{name}#{row}" for row in range(n)])
    if options.split and split_word(stack.name):  # The option has picked this part of the file.
        samples.splits.fill(split_word(stack.name))
    if texts := foreign.texts_beside(tree, stack.name, len(samples)):
        samples = replace(samples, fields={**samples.fields, TEXTS.name: object_column(texts)})
    if labels is None:
        return FileSamples(samples, StoredLabels(np.full(len(samples), NO_LABEL), []))
    is_replaced = options.labels and not foreign.gives_label_file(options)
    wanted = None if is_replaced else options.label_type  # Then the type is that of the table.
    values = foreign.label_values(labels, len(samples), wanted)
    is_picked = foreign.picked_labels(tree, stack.name, options) is not None
    classes = foreign.class_names(tree, options.label_column if is_picked else None)
    return FileSamples(samples, named_labels(values, classes), has_label_column=is_picked)


def named_labels(values: Array, classes: list[str]) -> StoredLabels:
    """The labels with these names for their classes, if the names fit them."""
    if values.dtype.kind == "U":
        names, ids = np.unique(values, return_inverse=True)
        return StoredLabels(ids, names.tolist(), from_words=True)
    fit = (
        values.max() < len(classes)
        if type_of(values) == "class"
        else values.shape[1:] == (len(classes),)
    )
    return StoredLabels(values, classes if fit else [])


def _own_samples(
    reader: Reader, path: Path, name: str, tree: dict[str, Any], record: Record
) -> FileSamples:
    try:
        images, masks, keys = tree["images"], tree.get(MASKS.name), tree["keys"]
        sizes, offsets = (
            integers_of_shape(tree[key], len(keys), 2) for key in ("sizes", "offsets")
        )
        padded = isinstance(images, Tensor) and bool((sizes != images.shape[2:]).any())
        layout = "NCHW" if isinstance(images, Tensor) else "CHW"
        stack = Stack(path.absolute(), name, "images", layout, masks and MASKS.name, padded)
        samples = _table(reader, stack, tree, lambda _: keys)
        restored = {field.name: field.restore(tree, len(keys), record) for field in FIELDS}
        fields = {name: column for name, column in restored.items() if column is not None}
        planes = [(*t.shape[:-3], *t.shape[-2:]) for _, t in tensors_in(images)]
        if not (
            ((sizes > 0) & (offsets >= 0) & (offsets + sizes <= samples.sizes)).all()
            and (padded or (sizes == samples.sizes).all())
            and (not masks or [mask.shape for _, mask in tensors_in(masks)] == planes)
            and all(isinstance(key, str) for key in keys)
            and all(
                len(column) == len(keys) for column in (*fields.values(), *samples.fields.values())
            )
        ):
            raise ValueError
    except KeyError, ValueError, TypeError, AttributeError, IndexError:
        cause = "it is damaged (its images, sizes, keys and labels do not agree)"
        raise Unreadable(str(path), cause, "Make the file again.") from None
    labels = StoredLabels(fields.pop(LABELS.name, np.full(len(keys), NO_LABEL)), record.classes)
    samples = replace(samples, sizes=np.array(sizes), fields={**samples.fields, **fields})
    return FileSamples(samples, labels, record)
