"""The `colout` process: what is set for speed and for Ctrl-C, which a library must not touch."""

import gc
import io
import os
import signal
import socket
import sys
import threading
import time
import traceback
import warnings
from contextlib import suppress
from types import FrameType
from typing import NoReturn

lazy from colout_cli.cli.app import app

INTERRUPTED = 130
SECONDS_TO_TIDY_UP = 1.2
OBJECTS_OF_IMPORTS = 500_000
"""A little more than importing torch leaves behind."""
OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main() -> NoReturn:
    _stop_on_ctrl_c()
    # Workers are the parallelism; a thread pool in each would only compete with them.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    _collect_garbage_rarely()
    warnings.simplefilter("ignore")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    code = 0
    try:
        app(prog_name="colout")
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int) else 1
    except KeyboardInterrupt:
        code = INTERRUPTED
    _leave(code)


def _collect_garbage_rarely() -> None:
    """Imports make many objects and no garbage, and looking at them takes a fifth of their time."""

    def after_imports(*_: object) -> None:
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)

    gc.set_threshold(OBJECTS_OF_IMPORTS)
    gc.callbacks.append(after_imports)
    if sys.platform != "win32":  # A worker that looked at them would also copy their memory.
        os.register_at_fork(before=gc.freeze, after_in_child=after_imports)


def _leave(code: int) -> NoReturn:
    """Exit without tearing the interpreter down, which takes long once torch is loaded."""
    with suppress(OSError, RuntimeError):
        if code == INTERRUPTED:
            cursor = "\x1b[?25h\n" if sys.stderr.isatty() else ""
            print(f"{cursor}Stopped. The same command goes on from here.", file=sys.stderr)
        sys.stderr.flush()
        sys.stdout.flush()
    os._exit(code)


def _stop_on_ctrl_c() -> None:
    """Unwind, so that temporary files go; but leave at once where that would crash or linger."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        if any("importlib" in each.f_code.co_filename for each, _ in traceback.walk_stack(frame)):
            _leave(INTERRUPTED)  # Torch aborts if its import is broken off.
        raise KeyboardInterrupt

    def watch() -> None:  # Python runs no handler while the main thread is in native code.
        while listener.recv(1)[0] != signal.SIGINT:
            pass
        time.sleep(SECONDS_TO_TIDY_UP)
        _leave(INTERRUPTED)

    listener, bell = socket.socketpair()
    bell.setblocking(False)
    signal.set_wakeup_fd(bell.detach())
    signal.signal(signal.SIGINT, interrupt)
    threading.Thread(target=watch, daemon=True).start()
