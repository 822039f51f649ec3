"""Declaring options. A group is a dataclass, and each of its fields with a `Flag` is an option."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, get_args, get_origin

from colout_cli.errors import UsageError
from colout_cli.options import values

Parser = Callable[[str, Any], Any]

# These are the titles of the panels in `--help`.
COLOUT = "ColOut"
RANDOM = "Random crops and flips"
PIXELS = "Size and channels"
VALUES = "Values"
BATCHES = "Batches"
PADDING = "Padding"
READING = "Reading the source"
TABLES = "Label tables"
RUNNING = "Running"
OUTPUT = "Output"

_PARSERS_BY_TYPE: dict[object, Parser] = {
    int: values.whole_number,
    float: values.number,
    bool: values.switch,
    Path: values.path,
}


class Flag(NamedTuple):
    """How an option appears in `--help`, and how its value is read."""

    panel: str
    help: str
    metavar: str | None = None
    parse: Parser | None = None
    """Without a parser, the field's type decides how the value is read."""
    short: str | None = None
    least: float | None = None
    """The command line refuses values below `least` and above `most`."""
    most: float | None = None


class Option(NamedTuple):
    name: str
    type: Any
    """The type of its value, without `| None`."""
    default: Any
    flag: Flag

    @classmethod
    def declared_as(cls, name: str, annotation: Any, default: Any) -> Option | None:
        """The option that `name: Annotated[type, Flag(...)] = default` stands for, if it is one."""
        declared, *extras = get_args(annotation) or [None]
        if not extras or not isinstance(extras[0], Flag):
            return None
        is_optional = type(None) in get_args(declared)
        return cls(name, get_args(declared)[0] if is_optional else declared, default, extras[0])

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.type) if get_origin(self.type) is Literal else ()

    def parse(self, value: Any) -> Any:
        """The value in its standard form. None stands for the default."""
        if value is None:
            return self.default
        parser = self.flag.parse or _PARSERS_BY_TYPE.get(self.type, values.text)
        value = parser(self.name, value)
        if self.choices and value not in self.choices:
            raise UsageError(
                f"{values.flag(self.name)} must be one of {', '.join(self.choices)}, got {value!r}."
            )
        return value


@dataclass(frozen=True)
class OptionGroup:
    """Making a group checks each value, and brings it into its standard form."""

    def __post_init__(self) -> None:
        for name, option in self.options().items():
            object.__setattr__(self, name, option.parse(getattr(self, name)))

    @classmethod
    @cache
    def options(cls) -> dict[str, Option]:
        found = (Option.declared_as(each.name, each.type, each.default) for each in fields(cls))
        return {option.name: option for option in found if option}

    @classmethod
    def picked_from(cls, given: Mapping[str, Any]) -> Self:
        """The group, made from those of the `given` values that belong to it."""
        return cls(**{name: given[name] for name in cls.options() if name in given})
