"""The options that say how a command runs. None of them changes what it computes."""

from dataclasses import dataclass
from typing import Annotated

from colout_cli.options.group import OUTPUT, READING, RUNNING, Flag, OptionGroup


@dataclass(frozen=True)
class RunOptions(OptionGroup):
    device: Annotated[str, Flag(RUNNING, "cpu, cuda, cuda:N or mps.", "NAME")] = "cpu"
    workers: Annotated[
        int | None, Flag(RUNNING, "Default: every usable core.", "N", least=1, most=4096)
    ] = None
    cluster: Annotated[
        str | None, Flag(RUNNING, "Run on the Dask scheduler at this address.", "ADDRESS")
    ] = None
    skip_bad: Annotated[bool, Flag(READING, "Leave out unreadable samples, and list them.")] = False
    overwrite: Annotated[bool, Flag(OUTPUT, "Replace an output that colout wrote.")] = False
    dry_run: Annotated[bool, Flag(OUTPUT, "Print the plan, and write nothing.")] = False


@dataclass(frozen=True)
class Display(OptionGroup):
    json: Annotated[bool, Flag(OUTPUT, "Print the result as JSON.")] = False
    quiet: Annotated[bool, Flag(OUTPUT, "Print no progress and no summary.", short="-q")] = False
