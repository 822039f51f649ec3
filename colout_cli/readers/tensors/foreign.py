"""Finding the images, labels and masks in someone else's tensor file."""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from colout_cli.errors import DataError, some
from colout_cli.fields.labels import as_marks
from colout_cli.formats.tensors.kinds import has_pickle_name, has_tensor_name
from colout_cli.formats.tensors.tree import Tensor, TextList, children, node_at, tensors_in
from colout_cli.layout.splits import splits_named
from colout_cli.ops.arrays import Array
from colout_cli.options.reading import LabelType, ReadOptions
from colout_cli.readers.tensors.axes import as_nchw, infer_axes
from colout_cli.readers.tensors.stacks import Stack

_IMAGES = ("images", "image", "imgs", "img", "data", "x")
LABELS = ("labels", "label", "targets", "target", "y")
MASKS = ("masks", "mask")
_TEXTS = ("texts", "text", "transcripts", "captions")
_WEIGHTS = ("weight", "bias")


class NothingToChoose(DataError):
    """No one part of the file stands out as its images."""


def find_stack(
    path: Path, file_name: str, tree: Any, options: ReadOptions, labels: Any
) -> tuple[Stack, Any]:
    """The file's images, and their labels: `labels` from another file, or else its own."""
    name = _choose(tree, options.tensor, options.split)
    node = node_at(tree, name)
    if picked := picked_labels(tree, name, options):
        labels = node_at(tree, picked)
    elif labels is None:
        labels = _labels_for(tree, name)
    layout = options.layout
    if isinstance(node, Tensor):
        layout = infer_axes(node.shape, layout, _length(labels))
    stack = Stack(
        path, file_name, name, layout, _sibling(tree, name, MASKS), narrowed=_fits_bytes(node)
    )
    if stack.masks and not _masks_fit(stack, node, node_at(tree, stack.masks)):
        raise DataError(
            f"`{stack.masks}` is not one plane of integers for each image", "Reshape it."
        )
    if isinstance(node, list):  # The list itself stands for the `N` axis.
        stack = replace(stack, axes=layout and layout.removeprefix("N"))
    return stack, labels


def gives_label_file(options: ReadOptions) -> bool:
    """Whether `--labels` names a tensor file, and not a table."""
    name = options.labels.name if options.labels else ""
    return has_tensor_name(name) or has_pickle_name(name)


def picked_labels(tree: Any, name: str, options: ReadOptions) -> str | None:
    """The part beside the images `name` that `--label-column` names, unless it means a table."""
    if not options.label_column or options.labels:
        return None
    above = name.rpartition(".")[0]
    picked = f"{above}.{options.label_column}" if above else options.label_column
    return picked if picked != name and node_at(tree, picked) is not None else None


def label_values(node: Any, count: int, wanted: LabelType | None) -> Array:
    """The labels of `count` images: names, or a column of the `wanted` or the evident type."""
    if isinstance(node, list):
        items = [item.numbers() if isinstance(item, Tensor) else item for item in node]
        if (
            not all(_is_one_label(item) or isinstance(item, float | Tensor) for item in node)
            or len(set(map(np.shape, items))) > 1
        ):
            raise DataError("its labels are not one an image", "Give each image one label.")
        values = np.array(items)
    else:
        values = node.numbers() if isinstance(node, Tensor) else np.array(node)
    if (column := _several_classes_or_numbers(values, count, wanted)) is not None:
        return column
    if values.ndim == 2 and values.shape[1] > 1 and _is_one_hot(values):
        values = values.argmax(axis=1)
    if values.size != count:
        shape = "x".join(map(str, values.shape)) or "one"
        fix = "Give each image one label, or give --label-type float for several numbers."
        raise DataError(f"it has {count:,} images and {shape} labels", fix)
    if values.dtype.kind in "US":
        return _as_text(values).reshape(-1)
    if (
        values.dtype.kind not in "biuf"
        or not ((values >= -1) & (values < 2**62)).all()
        or (values % 1).any()
    ):
        raise DataError(
            "its labels are not class ids",
            "Store whole numbers from 0, or -1 for none; or give --label-type float.",
        )
    return values.astype(np.int64).reshape(-1)


def _several_classes_or_numbers(
    values: Array, count: int, wanted: LabelType | None
) -> Array | None:
    """None if the values are meant as one class each."""
    fits = values.dtype.kind in "biuf" and values.ndim in (1, 2) and len(values) == count
    if wanted == "class" or not (fits or wanted):
        return None
    is_wide = fits and values.size > count
    is_multi = is_wide and bool((np.isin(values, (0, 1)) | np.isnan(values.astype(float))).all())
    if is_multi and (wanted == "multi" or (not wanted and not _is_one_hot(values))):
        return as_marks(values.astype(np.float32))
    is_in_range = fits and not (abs(values.astype(float)) > np.finfo(np.float32).max).any()
    if is_in_range and (wanted == "float" or (not wanted and (values % 1 > 0).any())):
        return values.astype(np.float32).reshape(values.shape if is_wide else count)
    if wanted:
        raise DataError(f"its labels do not fit --label-type {wanted}", "Leave out the option.")
    return None


def texts_beside(tree: Any, name: str, count: int) -> list[str] | None:
    if (key := _sibling(tree, name, _TEXTS)) is None:
        return None
    texts = _texts_in(node_at(tree, key))
    if not isinstance(texts, list) or len(texts) != count:
        return None  # It is a remark on the whole file.
    return texts if all(isinstance(text, str | None) for text in texts) else None


def _texts_in(node: Any) -> Any:
    """An array of texts as a list. Anything else stays as it is."""
    is_text = isinstance(node, Tensor) and node.raw.dtype.kind in "US" and node.raw.ndim == 1
    return _as_text(node.raw).tolist() if is_text else node


def _as_text(values: Array) -> Array:
    if values.dtype.kind == "U":
        codes = np.frombuffer(values.tobytes(), f"{values.dtype.byteorder}u4")
        if (codes > sys.maxunicode).any():  # numpy would fail to make a text of them.
            raise DataError("its texts are not Unicode", "Save them again.")
    return (
        np.strings.decode(values, "utf-8", "surrogateescape")
        if values.dtype.kind == "S"
        else values
    )


def class_names(tree: Any, label_column: str | None = None) -> list[str]:
    """`fine_label_names` goes with the labels `fine_labels`, and `classes` with the usual ones."""
    keys = [f"{(label_column or 'labels').removesuffix('s')}_names"]
    keys = ["classes", "class_names", *keys] if label_column in (None, *LABELS) else keys
    names = next((tree[key] for key in keys if isinstance(tree, dict) and key in tree), None)
    if isinstance(names, TextList):
        return names
    names = _texts_in(names)
    return names if isinstance(names, list) and all(isinstance(n, str) for n in names) else []


def words(name: str) -> tuple[str, ...]:
    """`x`, `train` and `npy` for `X_train.npy`."""
    return tuple(re.split(r"[\W_]", name.lower().removesuffix(".gz")))


def partner_names(name: str, roles: Iterable[str]) -> Iterator[tuple[str, ...]]:
    """The `words` of the names that go with `name`: `y_train` for `x_train`."""
    parts = tuple("idx1" if word == "idx3" else word for word in words(name))
    for at in reversed(range(len(parts))):
        if parts[at] in _IMAGES:
            yield from ((*parts[:at], role, *parts[at + 1 :]) for role in roles)


def _choose(tree: Any, wanted: str | None, split: str | None) -> str:
    """The name of the images. Usual names come first, and then tensors with over two axes."""
    found = dict(_candidates(tree, ""))
    listed = some([name or "the whole file" for name in found], 12)
    if wanted is not None:
        node = node_at(tree, wanted)
        if not (_is_image_list(node) or _is_images(node)):
            problem = "holds no images" if node is not None else "is not in it"
            raise NothingToChoose(
                f"`{wanted}` {problem}", f"Choices for --tensor: {listed or 'none'}."
            )
        return wanted
    usual = [name for name in found if set(words(name.rpartition(".")[2])) & set(_IMAGES)]
    others = [name for name in found if words(name)[-1] not in LABELS + MASKS + _WEIGHTS]
    others = [
        name for name in others if not name or name in usual or _has_two_long_axes(found[name])
    ]
    deep = [
        name for name in others if not isinstance(found[name], Tensor) or len(found[name].shape) > 2
    ]
    exact = [name for name in usual if name.lower() in _IMAGES or name in deep]
    best = exact or [name for name in usual if name in others] or deep or others
    if split and len(best) > 1:  # Such as `x_train` and `x_test`.
        best = splits_named(split, best)
    if len(best) == 1:
        return best[0]
    if not found:
        raise NothingToChoose("it holds no images", "See what it holds with `colout inspect`.")
    raise NothingToChoose(f"the images could be any of {listed}", "Choose with --tensor NAME.")


def _candidates(node: Any, name: str) -> Iterator[tuple[str, Any]]:
    if _is_images(node) or (_is_image_list(node) and not _is_pair(node)):
        yield name, node
    elif not isinstance(node, TextList):
        for child_name, child in children(node, name, dict | list | Tensor):
            yield from _candidates(child, child_name)


def _is_images(node: Any, most_axes: int = 4) -> bool:
    return (
        isinstance(node, Tensor)
        and node.is_real
        and 2 <= len(node.shape) <= most_axes
        and node.raw.size > 0
    )


def _has_two_long_axes(node: Any) -> bool:
    """Two axes that are too long for channels can be a height and a width."""
    return not isinstance(node, Tensor) or sum(length > 4 for length in node.shape) >= 2


def _is_image_list(node: Any) -> bool:
    if not isinstance(node, list) or not node:
        return False
    if isinstance(node[0], list):
        return all(
            isinstance(p, list) and len(p) == 2 and _is_images(p[0], 3) and _is_one_label(p[1])
            for p in node
        )
    return all(_is_images(item, 3) for item in node)


def _is_one_label(node: Any) -> bool:
    return isinstance(node, int | str) or (isinstance(node, Tensor) and node.raw.size == 1)


def _is_pair(node: Any) -> bool:
    """Whether it is `(images, labels)`."""
    if not isinstance(node, list) or len(node) != 2:
        return False
    images, labels = node
    if isinstance(labels, Tensor):
        if len(labels.shape) == 2 and isinstance(images, Tensor) and len(images.shape) > 2:
            return labels.shape[0] == images.shape[0] and (
                labels.shape[1] == 1 or _is_one_hot(labels.raw)
            )
        return len(labels.shape) <= 1
    return _is_one_label(labels) or (isinstance(labels, list) and all(map(_is_one_label, labels)))


def _labels_for(tree: Any, name: str) -> Any:
    node, parent = node_at(tree, name), node_at(tree, name.rpartition(".")[0])
    if isinstance(node, list) and isinstance(node[0], list):
        return [label for _, label in node]
    if isinstance(parent, dict) and list(parent) == ["arr_0", "arr_1"]:  # From np.savez(f, x, y).
        parent = list(parent.values())
    if name and _is_pair(parent) and parent[0] is node:
        return parent[1]
    labels = _sibling(tree, name, LABELS)
    return node_at(tree, labels) if labels else None


def _sibling(tree: Any, name: str, roles: tuple[str, ...]) -> str | None:
    """The name of the part beside the images `name` that is called like one of the `roles`."""
    above, _, own = name.rpartition(".")
    beside = {
        words(key.rpartition(".")[2]): key for key, _ in children(node_at(tree, above), above)
    }
    wanted = [*partner_names(own, roles), *((role,) for role in roles)]
    found = [beside[key] for key in wanted if key in beside and beside[key] != name]
    if not found and own.lower() in _IMAGES and roles is LABELS:  # Such as `fine_labels`.
        found = [key for parts, key in beside.items() if parts[-1] in ("labels", "targets")]
        if len(found) > 1:
            choices = some([key.rpartition(".")[2] for key in found], 8)
            raise DataError(
                f"its labels could be any of {choices}", "Choose with --label-column NAME."
            )
    return found[0] if found else None


def _length(labels: Any) -> int | None:
    if isinstance(labels, Tensor):
        return labels.shape[0] if labels.shape else 1
    return len(labels) if isinstance(labels, list) else None if labels is None else 1


def _is_one_hot(values: Array) -> bool:
    return (
        values.dtype.kind in "biuf"
        and values.ndim == 2
        and values.size > 0
        and bool(np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all())
    )


def _fits_bytes(node: Any) -> bool:
    """Whether the images are int64 with values from 0 to 255."""
    images = (
        [i[0] if isinstance(i, list) else i for i in node] if isinstance(node, list) else [node]
    )
    return all(t.dtype == "int64" and t.raw.min() >= 0 and t.raw.max() <= 255 for t in images)


def _masks_fit(stack: Stack, images: Any, masks: Any) -> bool:
    if isinstance(images, Tensor):
        planes = [as_nchw(images.raw, stack.axes or "")[:, 0].shape]
    else:
        planes = [stack.item(entry)[1][:, 0].shape for entry in images]
    found = [tensor for _, tensor in tensors_in(masks)]
    return (
        isinstance(masks, Tensor) == isinstance(images, Tensor)
        and all(mask.is_real and "float" not in mask.dtype for mask in found)
        and [_squeezed(mask.shape) for mask in found] == [_squeezed(shape) for shape in planes]
    )


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]
