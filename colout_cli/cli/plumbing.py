"""What every command goes through: option groups, and the one error handler."""

import functools
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any

import typer

from colout_cli.errors import ColoutError, UsageError, cause_of


def command(function: Callable[..., None]) -> Callable[..., None]:
    """For Typer: a parameter annotated with a group function stands for that function's options."""

    @functools.wraps(function)
    def run(**values: Any) -> None:
        try:
            _call(function, values)
        except (typer.Exit, BrokenPipeError):
            raise
        except Exception as error:
            from colout_cli.cli.terminal import print_error

            print_error(*_explained(error))
            raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None

    options = [each.replace(kind=each.KEYWORD_ONLY) for each in _options(function)]
    run.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in options}
    return run


def _group(parameter: inspect.Parameter) -> Callable[..., Any] | None:
    return next(filter(inspect.isfunction, getattr(parameter.annotation, "__metadata__", ())), None)


def _options(function: Callable[..., Any]) -> Iterator[inspect.Parameter]:
    for parameter in inspect.signature(function).parameters.values():
        yield from _options(group) if (group := _group(parameter)) else [parameter]


def _call(function: Callable[..., Any], values: dict[str, Any]) -> Any:
    parameters = inspect.signature(function).parameters
    return function(
        **{
            name: _call(group, values) if (group := _group(p)) else values[name]
            for name, p in parameters.items()
        }
    )


def _explained(error: Exception) -> tuple[str, str]:
    if isinstance(error, ColoutError):
        return error.problem, error.fix
    if isinstance(error, MemoryError) or "can't allocate memory" in str(error):
        return "The machine ran out of memory.", "Use a smaller --batch-size or fewer --workers."
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        return f"{where}{cause_of(error)}.", "Put that right, and run the same command again."
    if os.environ.get("COLOUT_TRACEBACK"):
        raise error
    return (
        f"colout failed unexpectedly: {type(error).__name__}: {cause_of(error)}.",
        "Please report it, with the traceback that COLOUT_TRACEBACK=1 gives.",
    )
