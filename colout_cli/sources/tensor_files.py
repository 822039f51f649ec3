"""Tensor files as a source: our own shards and batches, and other people's files."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from colout_cli.errors import DataError, Unreadable
from colout_cli.formats.schema import Record, record_in
from colout_cli.formats.tensors import has_tensor_name, load_tensors
from colout_cli.formats.tensors.tree import Tensor, node_at, tensors_in
from colout_cli.ops.arrays import Array
from colout_cli.runtime.progress import Progress
from colout_cli.sources import foreign
from colout_cli.sources.labels import Join, numbered, set_labels
from colout_cli.sources.layout import as_nchw
from colout_cli.sources.options import ReadOptions
from colout_cli.sources.probe import check_pixels
from colout_cli.sources.samples import NO_LABEL, Samples, Source
from colout_cli.sources.splits import NO_SPLIT, split_of_tensor_file
from colout_cli.sources.stacks import Stack


class NoImages(Unreadable):
    """A sound file in which no images can be told apart."""


@dataclass
class _Part:
    samples: Samples
    classes: list[str] = field(default_factory=list)
    """Names for its labels, if it has them."""
    record: Record | None = None


def fill_from_tensors(
    source: Source, root: Path, names: list[str], options: ReadOptions, progress: Progress
) -> None:
    """Fill the source from the tensor files `names` below `root`."""
    given = options.labels
    given_tensor = given if given and has_tensor_name(given.name) else None
    beside = cache(
        lambda folder: {foreign.words(p.name): p for p in sorted(folder.iterdir(), reverse=True)}
    )
    label_files = {name: given_tensor or _labels_beside(root / name, beside) for name in names}
    taken = {
        (path.parent.resolve(), foreign.words(path.name)) for path in label_files.values() if path
    }
    parts = []
    progress.start("Opening files", len(names), "files")
    for name in names:
        path = root / name
        if not taken or (path.parent.resolve(), foreign.words(path.name)) not in taken:
            try:
                parts.append(_read_part(source, path, name, label_files[name], options))
            except Unreadable as error:
                if source.path.is_file():
                    raise
                source.unreadable.append(type(error)(name, error.cause, error.fix))
        progress.advance(1)
    source.samples = Samples.join([part.samples for part in parts])
    if source.path.is_file() or set(source.splits) == {NO_SPLIT}:
        source.samples.splits[:] = None
    _merge_records(source, parts)
    _merge_classes(source, parts)
    if given and not given_tensor:
        join = Join(root, source.samples.keys.tolist())
        join.add(given.absolute(), named_by_user=True)
        join.apply(source)


def without_twins(names: list[str]) -> list[str]:
    """An IDX file counts once, whether it is there packed, unpacked or both."""
    first: dict[object, str] = {}
    for name in names:
        is_idx = "idx" in name.rpartition("/")[2].lower() and name.lower().endswith(
            ("ubyte", ".gz")
        )
        first.setdefault(foreign.words(name) if is_idx else name.removesuffix(".gz"), name)
    return list(first.values())


def _labels_beside(
    path: Path, beside: Callable[[Path], dict[tuple[str, ...], Path]]
) -> Path | None:
    found = (beside(path.parent).get(name) for name in foreign.label_names(path.name))
    return next(filter(None, found), None)


def _read_part(
    source: Source, path: Path, name: str, label_file: Path | None, options: ReadOptions
) -> _Part:
    source.tensor_files.append(path)
    shown = source.path if source.path.is_file() else path
    file = load_tensors(shown)
    for status in (each.stat() for each in (path, label_file) if each):
        source.stamps.append(
            f"{name} {status.st_size} {status.st_mtime_ns}".encode(errors="replace")
        )
        source.file_bytes += status.st_size
    record = record_in(file.tree, shown)
    if record and options.tensor in (None, "images"):
        part = _own_part(path, file.tree, record)
    else:
        labels = load_tensors(label_file).tree if label_file else None
        try:
            layout = options.layout or (
                "NHW" if file.format == "idx" and len(file.tree.shape) == 3 else None
            )
            stack, labels = foreign.find_stack(
                path, file.tree, ReadOptions(tensor=options.tensor, layout=layout), labels
            )
            part = _foreign_part(stack, file.tree, name.removesuffix(".gz"), labels)
        except DataError as error:
            raise NoImages(str(shown), error.problem, error.fix) from None
    samples = part.samples
    samples.formats[:], samples.splits[:] = file.format, split_of_tensor_file(name)
    largest = samples.sizes.prod(axis=1).argmax()
    size = (int(samples.sizes[largest, 0]), int(samples.sizes[largest, 1]))
    check_pixels(str(shown), size, int(samples.bands[largest]), options.max_image_pixels)
    return part


def _describe(stack: Stack, node: Any, keys: Callable[[int], list[str]]) -> Samples:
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
    )


def _foreign_part(stack: Stack, tree: Any, name: str, labels: Any) -> _Part:
    samples = _describe(
        stack, node_at(tree, stack.name), lambda n: [f"{name}#{row}" for row in range(n)]
    )
    if labels is None:
        return _Part(samples)
    values, classes = foreign.label_values(labels, len(samples)), foreign.class_names(tree)
    if values.dtype.kind == "U":
        names, values = np.unique(values, return_inverse=True)
        classes = names.tolist()
    samples.labels[:] = values
    return _Part(samples, classes if values.max() < len(classes) else [])


def _own_part(path: Path, tree: dict[str, Any], record: Record) -> _Part:
    try:
        images, masks, keys = tree["images"], tree.get("masks"), tree["keys"]
        sizes, offsets = (
            _integers(tree["sizes"], len(keys), 2),
            _integers(tree["offsets"], len(keys), 2),
        )
        padded = isinstance(images, Tensor) and bool((sizes != images.shape[2:]).any())
        layout = "NCHW" if isinstance(images, Tensor) else "CHW"
        stack = Stack(path, "images", layout, "masks" if masks else None, padded)
        samples = _describe(stack, images, lambda _: keys)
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
    return _Part(samples, record["classes"], record)


def _integers(tensor: Tensor, *shape: int) -> Array:
    if tensor.dtype != "int64" or tensor.shape != shape:
        raise ValueError
    return tensor.raw


def _merge_records(source: Source, parts: list[_Part]) -> None:
    def units(part: _Part) -> object:
        return (
            part.record
            and part.record.get("mean")
            and (part.record["mean"], part.record.get("std"))
        )

    for part in parts[1:]:
        if (units(part) or None) != (units(parts[0]) or None):
            first, other = (each.samples.files[0].path.name for each in (parts[0], part))
            raise DataError(
                f"{first} and {other} in {source.path} were not normalized alike.",
                "Keep them in separate folders, or make them again with the same settings.",
            )
    source.record = parts[0].record if parts else None


def _merge_classes(source: Source, parts: list[_Part]) -> None:
    """Ids stay as they are where the files agree on them; otherwise classes are matched by name."""
    labelled = [part for part in parts if part.classes or part.samples.labels.max() > NO_LABEL]
    if not labelled:
        return
    first = labelled[0].classes
    if all(part.classes == first for part in labelled):
        source.classes = first or numbered(int(source.samples.labels.max()))
        source.labelled_by = (
            "ids" if source.classes == numbered(len(source.classes) - 1) else "names"
        )
        return
    names = [
        None if label == NO_LABEL else part.classes[label] if part.classes else str(label)
        for part in parts
        for label in part.samples.labels.tolist()
    ]
    among = {name for part in parts for name in part.classes} | set(filter(None, names))
    set_labels(source, names, among)
