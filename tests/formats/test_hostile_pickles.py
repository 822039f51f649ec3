"""Pickles that try to run code or to exhaust the machine, written instruction by instruction."""

import json
import os
import pickle
import struct
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from colout_cli.errors import Unreadable
from colout_cli.formats.tensors import load_tensors
from colout_cli.formats.tensors.pickles.stand_ins import StandIn
from tests.helpers import ROOT, colout, script, write

HUGE = 1 << 40


def plain(value):
    return pickle.dumps(value, 2)[2:-1]


def call(name, *arguments):
    module, _, function = name.rpartition(".")
    return f"c{module}\n{function}\n(".encode() + b"".join(arguments) + b"tR"


def text(length, letter=b"a"):
    return b"X" + struct.pack("<I", length) + letter * length


def storage(count=64, kind=b"Long"):
    return b"(Vstorage\nctorch\n%bStorage\nV0\nVcpu\n%btQ" % (kind, plain(count))


def tensor(size, stride=None, offset=0, kind=b"Long", flags=b""):
    where = map(plain, (offset, size, stride or (0,) * len(size), False, None))
    return call("torch._utils._rebuild_tensor_v2", storage(kind=kind), *where, flags)


def sparse(places, values, size):
    parts = b"(%b%b%bt" % (places, values, plain(size))
    return call("torch._utils._rebuild_sparse_tensor", b"Vtorch.sparse_coo\n", parts)


def doubled(times, close=b"t"):
    """A value that holds the one before it twice, at each of many levels."""
    return b"K\0q\0" + b"0(h\0K\0\x86h\0K\1\x86%bq\0" % close * times


def as_pt(path, body):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a/data.pkl", b"\x80\4" + body + b".")
        archive.writestr("a/data/0", bytes(512))
    return Path(path)


CALLS = [
    call("os.mkdir", b"Vmade\n"),
    b"(Vmade\nios\nmkdir\n",
    b"(cos\nmkdir\nVmade\no",
    b"Vos\nVmkdir\n\x93Vmade\n\x85R",
    call("builtins.exec", b"Vopen('made', 'w')\n"),
    call("builtins.__import__", b"Vplanted\n"),
    b"cplanted\nThing\n)\x81",
    call("builtins.getattr", b"cos\npath\nVos\n") + b"Vmade\n\x85R",
    call("torch.storage._load_from_bytes", plain(b"cos\nmkdir\n(Vmade\ntR.")),
    call("torch._tensor._rebuild_from_type_v2", b"cos\nmkdir\nNVmade\n\x85N"),
    call("copy_reg._reconstructor", b"cplanted\nThing\ncos\nmkdir\nVmade\n"),
    call("numpy.load", b"Vmade\n"),
]


@pytest.mark.parametrize("body", CALLS, ids=range(len(CALLS)))
def test_nothing_is_called_or_imported(body, monkeypatch):
    write("planted.py", "open('made', 'w')")
    monkeypatch.syspath_prepend(".")
    for path in (as_pt("a.pt", body), write("a.pkl", b"\x80\4" + body + b".")):
        assert colout("inspect", path, code=None).exit_code in (0, 1)
    assert not Path("made").exists() and "planted" not in sys.modules


@pytest.mark.parametrize("state", [{"name": "x", "more": 1}, (None, {"name": "x", "more": 1})])
def test_no_attribute_of_ours_can_be_set(state):
    before, change = dict(vars(StandIn)), plain(state) + b"b"
    tree = load_tensors(as_pt("a.pt", call("a.B") + change)).tree
    assert tree.class_name == "a.B"
    own = b"ccolout_cli.formats.tensors.pickles.stand_ins\nStandIn\n"
    for number, target in enumerate([own, call("builtins.getattr", own, b"V__class__\n")]):
        with pytest.raises(Unreadable, match="cannot interpret"):
            load_tensors(as_pt(f"{number}.pt", target + change))
    assert vars(StandIn) == before


def exhausting():
    """For each pickle, words of its refusal."""
    cut, intricate, large = "ends too early", "repeats over", "unpacks to"
    many = b"]("
    scalar = b"cnumpy.core.multiarray\nscalar\nq\1" + call("numpy.dtype", b"VS1000000\n")
    scalar += b"(K\3V|\ntb" + call("_codecs.encode", text(10**6)) + b"\x86q\2"
    negated = tensor((1 << 22,), flags=plain({"neg": True}))
    empty = tensor((1, HUGE, 0))
    return {
        "memo": (b"Nr\xff\xff\xff\x7f", "more objects than it holds"),
        "memo as text": (b"Np9999999999\n", "more objects than it holds"),
        "bytes": (b"\x8e" + struct.pack("<Q", HUGE), cut),
        "bytearray": (b"\x96" + struct.pack("<Q", HUGE), cut),
        "integer": (b"\x8b\xff\xff\xff\x7f", cut),
        "frame": (b"\x95" + struct.pack("<Q", HUGE), cut),
        "across a frame": (b"\x95" + struct.pack("<Q", 2) + b"J\0\0\0\0", "end of a frame"),
        "bytearray by call": (call("builtins.bytearray", plain(HUGE)), "cannot interpret"),
        "deep key": (b"})" + b"\x85" * 200_000 + b"Ns", intricate),
        "deep list": (b"]" * 100_000 + b"a" * 99_999, intricate),
        "doubled key": (b"}" + doubled(40) + b"Ns", intricate),
        "equal sets": (b"(" + doubled(40, b"\x91") * 2 + b"\x91", intricate),
        "doubled list": (b"]q\0" + b"0(h\0h\0lq\0" * 80, intricate),
        "repeated text": (many + text(10**6) + b"2" * 10**5 + b"e", intricate),
        "long names": (b"}" + text(10**6) + many + b"]" * 10**4 + b"es", large),
        "repeated scalars": (scalar + many + b"h\1h\2R" * 5000 + b"e", large),
        "many classes": (b"".join(b"ca\nb%d\n" % n for n in range(20_000)), "classes"),
        "storage": (storage(HUGE), "64 of its"),
        "shape": (tensor((HUGE,), (1,)), "beyond its storage"),
        "stride": (tensor((2,), (HUGE,)), "beyond its storage"),
        "backwards": (tensor((2,), (-1,)), "no proper place"),
        "offset": (tensor((1,), offset=HUGE), "beyond its storage"),
        "overflow": (tensor((HUGE, HUGE)), "impossible shape"),
        "expanded": (tensor((HUGE,)), large),
        "copies": (many + negated * 200 + b"e", large),
        "sparse axes": (sparse(tensor((1 << 22, 1)), tensor((1,)), (1,)), "one place for each"),
        "nested": (
            call("torch._utils._rebuild_nested_tensor", tensor((1,), (1,)), empty * 3),
            "impossible shape",
        ),
    }


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")
def test_huge_claims_are_refused_under_a_memory_cap(monkeypatch):
    cases = exhausting()
    for name, (body, _) in cases.items():
        as_pt(f"{name}.pt", body)
    write("run.pt", b"\x80\2](" + b"M\1\1" * 15_000_000 + b"e.")
    cases["run"] = None, "unpacks to"
    write("many.pt", (b"\x80\2}" + doubled(16) + b"Ns.") * 5000)
    cases["many"] = None, "repeats over"
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    code = """
        import json, pathlib, resource
        from colout_cli.errors import Unreadable
        from colout_cli.formats.tensors import load_tensors

        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        causes = {}
        for path in pathlib.Path().glob("*.pt"):
            try:
                load_tensors(path, keep=False)
            except Unreadable as error:
                causes[path.stem] = error.cause
        print(json.dumps(causes))
    """
    causes = json.loads(script(code))
    wrong = {n: causes.get(n) for n, (_, words) in cases.items() if words not in causes.get(n, "")}
    assert not wrong


def beside_images(key, body):
    return b"}(Vimages\n%bV%b\n%bu" % (tensor((2, 1, 5, 5)), key, body)


ODD_PARTS = [
    tensor((HUGE, 0)),
    tensor((2,), kind=b"QInt8"),
    tensor((2,), kind=b"ComplexFloat"),
    sparse(tensor((2, 1)), tensor((1,)), (2, HUGE)),
    call("torch._utils._rebuild_meta_tensor_no_storage", b"Vtorch.float8_x\n", plain((2, 3))),
    storage(kind=b"BFloat16"),
    plain([1 << 4000, 1 << 5000]),
    plain(["\ud800", "\x1b[2J"]),
    plain({"\ud800": [], "": None}),
    plain([np.zeros(1, "V3"), np.zeros(1, "M8[s]")]),
    plain(np.array([b"\xff", b"a"])),
    plain(np.array([1 << 30, 65], np.uint32).view("U1")),
]


@pytest.mark.parametrize("part", ODD_PARTS, ids=range(len(ODD_PARTS)))
def test_odd_trees_give_a_result_or_a_message(part):
    """Any other error is raised here, since the tests ask for tracebacks."""
    keys = (b"labels", b"masks", b"texts", b"classes")
    bodies = [
        part,
        b"(%b%bt" % (tensor((2, 1, 5, 5)), part),
        *(beside_images(k, part) for k in keys),
    ]
    bodies[-1] += b"Vlabels\n" + plain([0, 1]) + b"s"
    for number, body in enumerate(bodies):
        as_pt(f"{number}.pt", body)
        assert colout(f"inspect {number}.pt", code=None).exit_code in (0, 1)
        if not colout(f"collate {number}.pt -o out{number}.pt", code=None).exit_code:
            assert len(torch.load(f"out{number}.pt")["keys"])
