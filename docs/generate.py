"""Makes the command reference and the README's pictures: `make docs`."""

import os
import re
import subprocess
import sys
from inspect import signature
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer
from rich.console import Console
from rich.text import Text

from colout_cli.cli.app import app

DOCS = Path(__file__).parent
INTRODUCTION = """# Commands

`make docs` generates this page from the commands' own help. [How they behave](behaviour.md) and
[what they read](inputs.md) have pages of their own.
"""


def reference():
    lines = [INTRODUCTION]
    for name, command in typer.main.get_command(app).commands.items():
        lines += [f"## `colout {name}`\n", f"{command.help}\n", "```text"]
        lines += [*command.epilog.split("\n\n")[1:], "```\n"]
        lines += ["| Group | Option | Meaning |", "|---|---|---|"]
        groups = list(dict.fromkeys(each.rich_help_panel for each in command.params))
        for each in sorted(command.params, key=lambda each: groups.index(each.rich_help_panel)):
            default = (
                ""
                if each.default is None or each.default is False
                else f" Default: `{each.default}`."
            )
            written = usage(each, signature(command.callback).parameters[each.name].annotation)
            lines.append(f"| {each.rich_help_panel or ''} | `{written}` | {each.help}{default} |")
        lines.append("")
    return "\n".join(lines)


def usage(parameter, annotation):
    if not parameter.opts[0].startswith("-"):
        return parameter.metavar
    declared = get_args(annotation)[0]
    literals = [each for each in (declared, *get_args(declared)) if get_origin(each) is Literal]
    choices = get_args(literals[0]) if literals else ()
    value = parameter.metavar or r"\|".join(choices)
    return f"{', '.join(parameter.opts)} {value}".strip()


def colout(*arguments):
    env = os.environ | {"FORCE_COLOR": "1", "COLUMNS": "80", "TERM": "xterm"}
    command = [sys.executable, "-m", "colout_cli", *arguments, "--quiet"]
    return subprocess.run(
        command, cwd=DOCS.parent, env=env, check=True, capture_output=True, text=True
    ).stdout


def draw_pictures():
    colout(
        "preview",
        "sample_data",
        "--p-row",
        "0.15",
        "--count",
        "6",
        "-o",
        "docs/preview.png",
        "--overwrite",
    )
    console = Console(record=True, width=72)
    console.print(Text.from_ansi(colout("inspect", "sample_data").rstrip()))
    picture = console.export_svg(title="colout inspect sample_data")
    picture = re.sub(r"@font-face {.*?}", "", picture, flags=re.DOTALL)  # Fonts would be fetched.
    (DOCS / "inspect.svg").write_text(picture.replace("<svg ", '<svg xml:space="preserve" ', 1))


if __name__ == "__main__":
    (DOCS / "commands.md").write_text(reference())
    draw_pictures()
