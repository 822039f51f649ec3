"""`.pt` files, through torch's safe loader."""

import io
import pickle
import re
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from zipfile import ZIP_STORED, ZipFile

import torch
from torch.serialization import get_unsafe_globals_in_checkpoint, safe_globals

from colout_cli.errors import some
from colout_cli.formats.tensors.arrays import map_file
from colout_cli.formats.tensors.pickled import NUMPY_NAMES, TreeBuilder, stand_ins
from colout_cli.formats.tensors.tree import TensorFile, Unopened, check_unpacked_size

_RESAVE = "If you trust it, open it in Python and save its tensors with a plain torch.save."


def load_archive(path: Path | io.BytesIO, archive: ZipFile) -> TensorFile:
    """torch's zip format, also after a zip tool has packed it anew."""
    members = [m for m in archive.infolist() if not m.is_dir() and "__MACOSX" not in m.filename]
    index = next((m for m in members if m.filename.rpartition("/")[2] == "data.pkl"), None)
    if index is None:
        raise Unopened("it is a zip archive, but not one of torch or numpy", "Unpack it first.")
    folder = index.filename.removesuffix("data.pkl")
    if f"{folder}constants.pkl" in archive.namelist():
        raise Unopened("it is TorchScript, which holds code", _RESAVE)
    packed = sum(m.file_size for m in members if m.compress_type != ZIP_STORED)
    check_unpacked_size(packed)
    if index.CRC:  # torch writes 0 when its checksums are turned off
        _check_protocol(archive.read(index))
    if isinstance(path, Path) and folder and not packed and archive.infolist()[0] is index:
        return _load_mapped(path)
    # Mapping compressed entries gives garbage, and torch refuses a zip tool's layout.
    check_unpacked_size(size := sum(member.file_size for member in members))
    plain = io.BytesIO()
    with ZipFile(plain, "w") as repacked:
        for member in members:
            repacked.writestr(
                f"archive/{member.filename.removeprefix(folder)}", archive.read(member)
            )
    return TensorFile("pt", _load(plain), size)


def load_legacy(path: Path) -> TensorFile:
    with path.open("rb") as file:
        _check_protocol(start := file.read(16))
    if not start.startswith(b"\x80\x02\x8a\x0a"):  # torch's magic number
        raise Unopened("it is a plain pickle, not a file of torch.save", _RESAVE)
    check_unpacked_size(size := path.stat().st_size)
    return TensorFile("legacy pt", _load(path, legacy=True), size)


def _load_mapped(path: Path) -> TensorFile:
    try:
        return TensorFile("pt", _load(path, mapped=True))
    except RuntimeError as error:
        if "unable to mmap" not in str(error):
            raise
    # torch's mapping is writable, so the system refuses one larger than memory. Ours is not.
    return TensorFile("pt", _load(path, whole=map_file(path)), holds_descriptor=True)


def _check_protocol(start: bytes) -> None:
    if start[:2] in (b"\x80\x04", b"\x80\x05"):
        raise Unopened(
            f"it uses pickle protocol {start[1]}, which torch cannot load safely", _RESAVE
        )


def _load(
    file: Path | io.BytesIO,
    mapped: bool = False,
    legacy: bool = False,
    whole: memoryview | None = None,
) -> Any:
    """Load with stand-ins for what the safe loader refuses, as it tells what that is.

    Given the `whole` file, torch reads no values, and only tells where they lie.
    """
    devices: dict[int, str] = {}
    unknown: list[str] = []
    mappings: set[str] = set()

    def stay_on_cpu(storage: Any, device: str) -> Any:
        devices[storage.data_ptr()] = device
        return storage

    def rewound() -> Path | io.BytesIO:
        if isinstance(file, io.BytesIO):
            file.seek(0)
        return file

    place: Any = stay_on_cpu if whole is None else "meta"
    # torch has one list of allowed classes for the whole process, so it is left alone at first.
    replaced: set[str] = set()
    while True:
        try:
            with safe_globals(stand_ins(replaced, mappings)) if replaced else nullcontext():
                content = torch.load(rewound(), place, weights_only=True, mmap=mapped)
            return TreeBuilder(devices, whole).build(content)
        except pickle.UnpicklingError as error:
            refused = re.search(r"GLOBAL (\S+)", str(error))
            filled = [n for n in unknown if re.search(rf"SETITEM.*\.{re.escape(n)}'>", str(error))]
            if not replaced:
                # Only the zip format can be asked for the names in it.
                unknown = (
                    get_unsafe_globals_in_checkpoint(rewound()) if refused and not legacy else []
                )
                replaced = {*NUMPY_NAMES, *unknown}
            elif not mappings.issuperset(filled):
                mappings.update(filled)
            elif refused or (unknown := sorted(set(unknown) - set(NUMPY_NAMES))):
                names = refused[1] if refused else some(unknown)
                kind = "legacy file" if legacy else "file"
                problem = f"it is a {kind} with {names} inside, which is not safe to load"
                raise Unopened(problem, _RESAVE) from None
            else:
                raise ValueError("its pickle is not valid") from None
