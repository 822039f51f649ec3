"""The samples of one tensor file: our own shard or batch, or someone else's."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from colout_cli.errors import DataError, Unreadable
from colout_cli.formats.schema import Record, record_in
from colout_cli.formats.tensors import load_tensors, verify_checksums
from colout_cli.formats.tensors.tree import Tensor, node_at, tensors_in
from colout_cli.ops.arrays import Array
from colout_cli.sources import foreign
from colout_cli.sources.layout import as_nchw
from colout_cli.sources.options import ReadOptions
from colout_cli.sources.probe import check_pixels
from colout_cli.sources.samples import NO_LABEL, Samples
from colout_cli.sources.stacks import Stack


class NoImages(Unreadable):
    """A sound file in which no images can be told apart."""


@dataclass
class Part:
    samples: Samples
    classes: list[str] = field(default_factory=list)
    """Names for its labels, if it has them."""
    record: Record | None = None
    labels_are_words: bool = False
    """Whether its classes are just those that occur in it."""


def read_part(path: Path, name: str, label_file: Path | None, options: ReadOptions) -> Part:
    file = load_tensors(path)
    record = record_in(file.tree, path)
    if record and options.tensor in (None, "images"):
        part = _own_part(path, name, file.tree, record)
    else:
        labels = _load_labels(label_file) if label_file else None
        if file.format == "idx" and len(file.tree.shape) == 3:
            options = replace(options, layout=options.layout or "NHW")
        try:
            stack, labels = foreign.find_stack(path.absolute(), file.tree, options, labels)
            part = _foreign_part(replace(stack, file_name=name), file.tree, labels)
        except DataError as error:
            raise NoImages(str(path), error.problem, error.fix) from None
    samples = part.samples
    samples.formats[:] = file.format
    largest = samples.sizes.prod(axis=1).argmax()
    height, width = samples.sizes[largest].tolist()
    check_pixels(str(path), (height, width), int(samples.bands[largest]), options.max_image_pixels)
    return part


def _load_labels(path: Path) -> Any:
    """The images' own file is verified when pixels are read, and this one is never read again."""
    tree = load_tensors(path).tree
    try:
        verify_checksums(path)
    except Unreadable as error:
        raise Unreadable(error.where, f"in {path.name}, {error.cause}", error.fix) from None
    return tree


def _describe(stack: Stack, tree: Any, keys: Callable[[int], list[str]]) -> Samples:
    node = node_at(tree, stack.name)
    masks = tensors_in(node_at(tree, stack.masks)) if stack.masks else ()
    if isinstance(node, Tensor):
        count, *shape = as_nchw(node.raw, stack.layout or "NCHW").shape
        shapes, dtypes = np.array([shape]), [stack.dtype(node)]
    else:
        items = [stack.item(entry) for entry in node]
        if any(len(view) != 1 for _, view in items):
            raise DataError(
                "an item of its list is not one image", "Give its layout with --layout."
            )
        count, shapes = len(items), np.array([view.shape[1:] for _, view in items])
        dtypes = [stack.dtype(tensor) for tensor, _ in items]
    return Samples.of(
        keys(count),
        files=stack,
        rows=np.arange(count),
        sizes=shapes[:, 1:],
        bands=shapes[:, 0],
        dtypes=dtypes,
        masks=True if stack.masks else None,
        wide_masks=any(mask.dtype not in ("uint8", "bool") for _, mask in masks),
    )


def _foreign_part(stack: Stack, tree: Any, labels: Any) -> Part:
    name = stack.file_name.removesuffix(".gz")
    samples = _describe(stack, tree, lambda n: [f"{name}#{row}" for row in range(n)])
    samples.texts[:] = foreign.texts_beside(tree, stack.name, len(samples))
    if labels is None:
        return Part(samples)
    values, classes = foreign.label_values(labels, len(samples)), foreign.class_names(tree)
    if values.dtype.kind == "U":
        names, samples.labels[:] = np.unique(values, return_inverse=True)
        return Part(samples, names.tolist(), labels_are_words=True)
    samples.labels[:] = values
    return Part(samples, classes if values.max() < len(classes) else [])


def _own_part(path: Path, name: str, tree: dict[str, Any], record: Record) -> Part:
    try:
        images, masks, keys = tree["images"], tree.get("masks"), tree["keys"]
        sizes, offsets = (
            _integers(tree["sizes"], len(keys), 2),
            _integers(tree["offsets"], len(keys), 2),
        )
        padded = isinstance(images, Tensor) and bool((sizes != images.shape[2:]).any())
        layout = "NCHW" if isinstance(images, Tensor) else "CHW"
        stack = Stack(
            path.absolute(), "images", layout, "masks" if masks else None, padded, file_name=name
        )
        samples = _describe(stack, tree, lambda _: keys)
        planes = [(*t.shape[:-3], *t.shape[-2:]) for _, t in tensors_in(images)]
        fits = (sizes > 0) & (offsets >= 0) & (offsets + sizes <= samples.sizes)
        texts = tree.get("texts", [None] * len(keys))
        if not (
            fits.all()
            and (padded or (sizes == samples.sizes).all())
            and (not masks or [mask.shape for _, mask in tensors_in(masks)] == planes)
            and all(isinstance(key, str) for key in keys)
            and all(isinstance(text, str | None) for text in texts)
            and len(texts) == len(keys)
        ):
            raise ValueError
        samples.sizes[:], samples.texts[:] = sizes, texts
        if "labels" in tree:
            samples.labels[:] = _integers(tree["labels"], len(keys))
        if samples.labels.min() < NO_LABEL or 0 < len(record["classes"]) <= samples.labels.max():
            raise ValueError
    except (KeyError, ValueError, TypeError, AttributeError, IndexError):
        cause = "it is damaged (its images, sizes, keys and labels do not agree)"
        raise Unreadable(str(path), cause, "Make the file again.") from None
    return Part(samples, record["classes"], record)


def _integers(tensor: Tensor, *shape: int) -> Array:
    if tensor.dtype != "int64" or tensor.shape != shape:
        raise ValueError
    return tensor.raw
