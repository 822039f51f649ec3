"""Progress on stderr: a bar on a terminal, and plain lines anywhere else."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.table import Table
lazy from rich.live import Live
lazy from rich.progress_bar import ProgressBar

from colout_cli.errors import in_bytes
from colout_cli.runtime.console import console, plain
from colout_cli.runtime.progress import Progress

LONG_PHASE = 2000
"""Off a terminal, a phase of this many samples is announced at once."""


class Meter(Progress):
    """Draws only when told of progress: a thread of its own would not mix with forked workers."""

    def __init__(self, live: Live | None) -> None:
        self.live = live
        self.pause = 0.1 if live else 5.0
        self.due = time.monotonic() + 1

    def start(self, title: str, total: int | None = None, unit: str = "samples") -> None:
        self.title, self.total, self.unit = title, total, unit
        self.done, self.began = 0, time.monotonic()
        if self.live or (unit == "samples" and (total or 0) >= LONG_PHASE):
            self._show()
            self.due = self.began + min(self.pause, 1)

    def advance(self, amount: int) -> None:
        self.done += amount
        if time.monotonic() >= self.due:
            self._show()
            self.due = time.monotonic() + self.pause

    def tell(self, news: str) -> None:
        (self.live.console if self.live else console(stderr=True)).print(
            plain(news), soft_wrap=True
        )

    def _show(self) -> None:
        if self.live is None:
            console(stderr=True).print(plain(f"{self.title}: {self._status()}"), soft_wrap=True)
            return
        row = Table.grid(padding=(0, 2))
        bar = ProgressBar(self.total, self.done, width=24) if self.total else ""
        row.add_row(plain(self.title, "bold"), bar, plain(self._status(), "dim"))
        self.live.update(row, refresh=True)

    def _status(self) -> str:
        amount = in_bytes if self.unit == "bytes" else "{:,.0f}".format
        if not self.total and not self.done:
            return ""
        counted = amount(self.done) + (f" of {amount(self.total)}" if self.total else "")
        parts = [counted if self.unit == "bytes" else f"{counted} {self.unit}"]
        if self.done:
            rate = self.done / max(time.monotonic() - self.began, 1e-3)
            parts.append(f"{amount(rate)}/s")
            if self.total:
                parts.append(
                    f"{timedelta(seconds=round(max(0, self.total - self.done) / rate))} left"
                )
        return ", ".join(parts)


@contextmanager
def showing_progress(quiet: bool) -> Iterator[Progress]:
    errors = console(stderr=True)
    if quiet:
        yield Progress()
    elif errors.is_interactive and errors.file.isatty():
        with Live(
            console=errors,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        ) as live:
            yield Meter(live)
    else:
        yield Meter(None)
