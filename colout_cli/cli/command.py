"""Turning a function into a command: its option groups become flags, and its errors messages."""

import functools
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import typer

from colout_cli.errors import ColoutError, UsageError, cause_of, is_out_of_memory
from colout_cli.options.group import Option, OptionGroup
from colout_cli.options.values import flag
lazy from colout_cli.cli.terminal import print_error


class Subset(NamedTuple):
    """In `Annotated[Group, Subset(...)]`, it says which of the group's options a command has."""

    only: tuple[str, ...] = ()
    without: tuple[str, ...] = ()

    def has(self, name: str) -> bool:
        return name in self.only if self.only else name not in self.without


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Give Typer one parameter for each option of the groups that `function` takes."""
    parameters = inspect.signature(function).parameters

    @functools.wraps(function)
    def run(**values: Any) -> None:
        try:
            groups = {name: _group_of(parameter)[0] for name, parameter in parameters.items()}
            function(**{n: g.picked_from(values) if g else values[n] for n, g in groups.items()})
        except typer.Exit, BrokenPipeError:
            raise
        except Exception as error:
            print_error(_explained(error))
            raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None

    flat = [each for parameter in parameters.values() for each in _for_typer(parameter)]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in flat}
    return run


def _group_of(parameter: inspect.Parameter) -> tuple[type[OptionGroup] | None, Subset]:
    kind, subset = parameter.annotation, Subset()
    if get_origin(kind) is Annotated:
        kind, subset = get_args(kind)
    return (kind if isinstance(kind, type) and issubclass(kind, OptionGroup) else None), subset


def _for_typer(parameter: inspect.Parameter) -> Iterator[inspect.Parameter]:
    group, subset = _group_of(parameter)
    if group:
        yield from (
            _as_parameter(each) for each in group.options().values() if subset.has(each.name)
        )
    elif option := Option.declared_as(parameter.name, parameter.annotation, parameter.default):
        yield _as_parameter(option)
    else:
        yield parameter.replace(kind=parameter.KEYWORD_ONLY)


@functools.cache
def _as_parameter(option: Option) -> inspect.Parameter:
    shown, is_switch = option.flag, option.type is bool
    info = typer.Option(
        flag(option.name),
        *filter(None, [shown.short]),
        help=shown.help,
        metavar=" " if is_switch else shown.metavar,
        rich_help_panel=shown.panel,
        show_default=not is_switch,
        min=shown.least,
        max=shown.most,
    )
    # Typer would take a list for a repeated flag. A list with a parser is typed as one text.
    kind = str if get_origin(option.type) is list and shown.parse else option.type
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=option.default,
        annotation=Annotated[kind | None if option.default is None else kind, info],
    )


def _explained(error: Exception) -> ColoutError:
    if isinstance(error, ColoutError):
        return error
    if is_out_of_memory(error):
        return ColoutError(
            "The machine ran out of memory.", "Use a smaller --batch-size or fewer --workers."
        )
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        return ColoutError(
            f"{where}{cause_of(error)}.", "Put that right, and run the same command again."
        )
    if os.environ.get("COLOUT_TRACEBACK"):
        raise error
    return ColoutError(
        f"colout failed unexpectedly: {type(error).__name__}: {cause_of(error)}.",
        "Please report it, with the traceback that COLOUT_TRACEBACK=1 gives.",
    )
