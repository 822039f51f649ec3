"""The two consoles, and text that is safe to print on them."""

from rich.console import Console
from rich.text import Text

from colout_cli.errors import printable


def console(stderr: bool = False) -> Console:
    """Markup is off, so that no name is ever taken for it."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def plain(value: object, style: str = "") -> Text:
    return Text(printable(str(value)), style)
