"""Checks before writing: the source is safe, the disk has room, and no other run is at work."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from colout_cli.errors import ColoutError, UsageError, in_bytes
from colout_cli.formats.atomic import cannot_write
from colout_cli.formats.storage import lies_in
from colout_cli.runtime.machine import free_disk
from colout_cli.sources.source import Source

ELSEWHERE = "Choose another -o, or move it away yourself."
WRITE_LESS = "Make room, choose another -o, or write less with --resize, --dtype or --order bucket."


def check_apart(output: Path, *inputs: Path | None) -> None:
    for each in filter(None, inputs):
        if lies_in(each, output):
            raise _holds_input(output, each)


def check_links(output: Path, source: Source) -> None:
    """Refuse a source that reaches into the output through a symbolic link."""
    if not output.exists():
        return
    real_folder, inside = cache(os.path.realpath), os.path.join(os.path.realpath(output), "")

    def place(path: str) -> str:
        """The path with the links among its folders followed, but not one at its end."""
        folder, name = os.path.split(path)
        return os.path.join(real_folder(folder), name)

    own = place(os.path.abspath(output))  # The output may itself be a link in the source.
    for path in source.links:
        target = os.path.realpath(path) if os.path.islink(path) else place(path)
        if os.path.join(target, "").startswith(inside) and place(path) != own:
            raise _holds_input(output, f"that {os.path.relpath(path)} links to")


def _holds_input(output: Path, name: object) -> UsageError:
    return UsageError(
        f"The output {output} is or holds the input {name}, which is never changed.",
        "Choose another -o.",
    )


def check_disk(output: Path, needed: float, fix: str = WRITE_LESS) -> None:
    if needed > (free := free_disk(output)):
        raise ColoutError(
            f"{output} needs about {in_bytes(needed)}, and its disk has {in_bytes(free)} free.",
            fix,
        )


def busy(output: Path) -> ColoutError:
    return ColoutError(
        f"Another colout run is writing {output}.", "Wait for it, or choose another -o."
    )


@contextmanager
def exclusive(output: Path, lock_file: Path) -> Iterator[None]:
    """Hold a lock that dies with this process."""
    lock = FileLock(lock_file, timeout=0.5)  # A killed run's workers need time to notice.
    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise busy(output) from None
    except OSError as error:
        raise cannot_write(output, error) from None
    try:
        yield
    finally:
        with suppress(OSError):
            lock_file.unlink()
        lock.release()
