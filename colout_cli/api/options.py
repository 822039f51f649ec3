"""The commands' options as keyword arguments."""

import os
from collections.abc import Callable, Iterable
from dataclasses import fields
from difflib import get_close_matches
from numbers import Real
from pathlib import Path
from typing import Any, get_args

import numpy as np

from colout_cli.errors import UsageError

_INSTEAD = {
    "shuffle": 'write order="shuffle" for True, and order="input" for False',
    "num_workers": "write workers=",
    "num_replicas": "write world_size=",
    "pin_memory": 'write device="cuda", which pins by itself',
    "persistent_workers": "leave it out, as workers cost little to start",
    "prefetch_factor": "leave it out, as each worker is about one batch ahead",
    "timeout": "leave it out, as a worker that dies raises an error at once",
    "multiprocessing_context": "leave it out, as workers are threads",
    "in_order": "leave it out, as batches always come in their planned order",
    "generator": "write seed=",
    "worker_init_fn": "write seed=, which fixes every draw",
    "sampler": "write order=; ranks come from torch.distributed, or from rank= and world_size=",
    "batch_sampler": "write batch_size= or max_pixels=, and order=",
    "collate_fn": "write pad=True, or give open_dataset(source) to a DataLoader",
    "transform": "write resize=, crop=, p_row= and normalize=, or use open_dataset",
}
"""What to write in BatchLoader for the arguments of torch's loaders, samplers and datasets."""


def as_options(function: str, given: dict[str, Any], *kinds: type[Any]) -> dict[type[Any], Any]:
    """One options object of each of `kinds`, from the keyword arguments that `function` was given.

    None stands for an option's default.
    """
    types = {field.name: field.type for kind in kinds for field in fields(kind)}
    given = {name: value for name, value in given.items() if value is not None or name not in types}
    if "colout" in types and switch("no_colout", given.pop("no_colout", None) or False):
        given["colout"] = False
    if unknown := [name for name in given if name not in types]:
        advice = (f"{name}=: {_advice(function, name, types)}" for name in unknown)
        raise TypeError(f"expected options of {function}, got {'; and '.join(advice)}")
    values = {name: _converter(name, types[name])(name, value) for name, value in given.items()}
    return {
        kind: kind(**{f.name: values[f.name] for f in fields(kind) if f.name in values})
        for kind in kinds
    }


def whole_number(name: str, value: Any, least: int | None = None) -> int:
    """Floats such as 2e4 count, and so do numpy's and torch's scalars."""
    number = _scalar(value)
    if isinstance(number, bool) or not isinstance(number, Real) or number % 1:
        raise UsageError(f"expected a whole number for {name}=, got {value!r}")
    if least is not None and number < least:
        raise UsageError(f"expected at least {least} for {name}=, got {value!r}")
    return int(number)  # type: ignore[call-overload, no-any-return]


def switch(name: str, value: Any) -> bool:
    if _scalar(value) not in (True, False):
        raise UsageError(f"expected True or False for {name}=, got {value!r}")
    return bool(value)


def as_path(name: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"expected the path of a file or folder as {name}, got {type(value)}")
    return Path(value)


def _advice(function: str, name: str, known: Iterable[str]) -> str:
    if function == "BatchLoader" and name in _INSTEAD:
        return _INSTEAD[name]
    if close := get_close_matches(name, known, 1):
        return f"did you mean {close[0]}=?"
    return f"its options are {', '.join(known)}"


def _converter(name: str, annotation: Any) -> Callable[[str, Any], Any]:
    """By the option's name where Python has its own way to write it, and else by its type."""
    by_name = {"resize": _size, "crop": _size, "pad_to": _size, "mean": _numbers, "std": _numbers}
    by_type = {int: whole_number, float: _number, bool: switch, Path: as_path}
    plain = (get_args(annotation) or [annotation])[0]
    return _dtype if name == "dtype" else by_name.get(name) or by_type.get(plain, _text)


def _scalar(value: Any) -> Any:
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _number(name: str, value: Any) -> float:
    if isinstance(number := _scalar(value), bool) or not isinstance(number, Real):
        raise UsageError(f"expected a number for {name}=, got {value!r}")
    # As it prints, since np.float32(0.15) is meant to be 0.15.
    return float(str(value) if isinstance(value, np.floating) else number)


def _text(name: str, value: Any) -> str:
    if name == "normalize" and not isinstance(value, str):
        raise UsageError(f'expected normalize="imagenet", or mean= and std=, got {value!r}')
    return value if isinstance(value, str) else str(value)


def _size(name: str, value: Any) -> str:
    """`224`, `(224, 224)` or `(64, None)`, as the command line writes them."""
    if isinstance(value, str):
        return value
    if not isinstance(_scalar(value), Iterable):
        return str(whole_number(name, value))
    return "x".join(str(whole_number(name, side)) if side else "" for side in value)


def _numbers(name: str, value: Any) -> list[float]:
    values = value.split(",") if isinstance(value, str) else _scalar(value)
    try:
        return [float(each) for each in (values if isinstance(values, Iterable) else [values])]
    except (TypeError, ValueError):
        raise UsageError(f"expected one number a channel for {name}=, got {value!r}") from None


def _dtype(name: str, value: Any) -> str:
    is_numpy = isinstance(value, type) and issubclass(value, np.generic)
    return str(np.dtype(value) if is_numpy else value).removeprefix("torch.")
