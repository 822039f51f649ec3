"""The commands' options as keyword arguments."""

from collections.abc import Iterable
from dataclasses import fields
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

Options = TypeVar("Options")


def take(kind: type[Options], given: dict[str, Any]) -> Options:
    """The options object of `kind`, from those of `given` that it has, which are removed."""
    names = [field.name for field in fields(kind) if field.name in given]  # type: ignore[arg-type]
    return kind(**{name: _as_option(name, given.pop(name)) for name in names})


def refuse_others(given: dict[str, Any], function: str) -> None:
    if given:
        raise TypeError(f"expected options of {function}, got {', '.join(given)}")


def _as_option(name: str, value: Any) -> Any:
    if value is None:
        return None
    if name in ("labels", "masks", "like"):
        return Path(value)
    if name in ("resize", "crop", "pad_to") and not isinstance(value, str):
        return "x".join(str(n or "") for n in value) if isinstance(value, Iterable) else str(value)
    if name in ("mean", "std"):
        values = (
            value.split(",")
            if isinstance(value, str)
            else [value]
            if isinstance(value, Real)
            else value
        )
        return [float(each) for each in values]
    return str(value).removeprefix("torch.") if name == "dtype" else value
