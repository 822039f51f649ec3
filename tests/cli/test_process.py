import os
import pty
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import torch

import colout_cli
from tests.helpers import COLOUT, ROOT, colout, load, make_images, process, refused, write


def test_the_three_lines_work_as_written_twice():
    shutil.copytree(ROOT / "sample_data", "imgs")
    for _ in range(2):
        for line in ("augment ./imgs --p-row 0.15", "collate --pad", "inspect batch.pt"):
            result = process(line)
            assert result.returncode == 0, result.stderr
            assert "\x1b" not in result.stdout + result.stderr
    assert "No problems" in result.stdout and len(load("batch.pt")["keys"]) == 36


@pytest.mark.parametrize(
    ("line", "absent"),
    [
        ("--help", "numpy"),
        ("collate --help", "numpy"),
        ("augment imgs", "torch"),
        ("inspect imgs", "torch"),
        ("inspect imgs", "tifffile"),
        ("collate imgs --p-row .2 --normalize auto --dtype float16 --pad-mask", "torch"),
        ("augment imgs --dtype bfloat16", "torch"),
        ("collate half.pt --crop 4", "torch"),
        ("augment imgs --max-side 500", "torch"),
        ("inspect half.pt", "torch"),
        ("preview half.pt", "torch"),
        ("download --mirror imgs", "torch"),
    ],
)
def test_what_does_not_need_torch_does_not_load_it(imgs, line, absent):
    torch.save(torch.rand(2, 3, 300, 400).bfloat16(), "half.pt")
    result = process(line, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {each.rpartition("|")[2].strip() for each in result.stderr.splitlines()}
    assert result.returncode == 0 or "No mirror gave" in result.stderr
    assert "typer" in loaded and absent not in loaded


def test_importing_the_package_is_light_and_every_name_resolves():
    code = "import sys, colout_cli; sys.exit('torch' in sys.modules or 'numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert all(callable(getattr(colout_cli, name)) for name in colout_cli.__all__)


def test_version_help_and_completion():
    assert colout("--version").stdout == f"colout {colout_cli.__version__}\n"
    assert all(
        word in colout("collate --help").stdout for word in ("Padding", "Examples", "--pad-to")
    )
    words = {
        "_COLOUT_COMPLETE": "complete_bash",
        "COMP_WORDS": "colout collate --pad-m",
        "COMP_CWORD": "2",
    }
    assert process("", env=os.environ | words).stdout.split() == ["--pad-multiple", "--pad-mask"]


@pytest.mark.parametrize(
    "options",
    [
        "--p-row 1.5",
        "--p-row nan",
        "--p-row .1 --no-colout",
        "--resize big",
        "--resize 0x5",
        "--crop 5x",
        "--mean .5",
        "--mean a --std 1",
        "--mean 0 --std 1 --normalize mnist",
        "--normalize mnist --dtype uint8",
        "--batch-size 0",
        "--copies 0",
        "--truncate end",
        "--drop-last",
        "--pad-to 33x --pad-multiple 32",
        "--layout XYZ",
        "--workers 0",
        "--order up",
        "--nope",
        "--batch-size 2 -o a.pt",
    ],
)
def test_a_wrong_call_exits_2(imgs, options):
    assert refused(f"collate imgs {options}", code=2)


def test_an_unexpected_error_is_no_traceback(imgs, monkeypatch):
    monkeypatch.delenv("COLOUT_TRACEBACK")
    monkeypatch.setattr("colout_cli.cli.app.run_augment", lambda *_: 1 / 0)
    assert "failed unexpectedly: ZeroDivisionError" in refused("augment imgs")


def test_quiet_says_only_what_was_left_out(imgs):
    assert colout("augment imgs --quiet").output == ""
    write("imgs/cat/bad.png", "")
    result = colout("augment imgs --quiet --skip-bad -o other")
    assert result.stdout == "" and "cat/bad.png" in result.stderr


def test_progress_is_plain_in_a_pipe_and_a_bar_on_a_terminal():
    make_images("imgs", 4, (8, 8))
    piped = process("augment imgs --copies 600")
    assert "Writing: 0 of 2,400 samples" in piped.stderr and "Writing" not in piped.stdout
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "TTY_INTERACTIVE": "1"}
    with subprocess.Popen(
        [*COLOUT, "augment", "imgs", "-o", "x"], stdout=subprocess.DEVNULL, stderr=theirs, env=env
    ):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert "━".encode() in shown and b"\x1b[?25h" in shown and Path("x/colout.json").exists()


def test_a_closed_pipe_or_an_ascii_terminal_is_no_traceback(imgs):
    result = process("inspect imgs", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert result.returncode == 0 and "No problems" in result.stdout
    with subprocess.Popen(
        [*COLOUT, "inspect", "imgs"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as run:
        run.stdout.close()
        assert b"Traceback" not in run.stderr.read()
