"""The reader of `.pt` files and pickles, against what torch and pickle themselves load."""

import collections
import dataclasses
import enum
import io
import pickle
import struct
import sys
import types
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from colout_cli.errors import Unreadable
from colout_cli.formats.causes import LeftUnopened
from colout_cli.formats.tensors import decode_tensors, load_tensors
from colout_cli.formats.tensors.tree import Instance, Tensor, tensors_in
from tests.helpers import as_json, assert_same, collated, noise, refused, write

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def dtypes(names):
    return [getattr(torch, name) for name in names.split() if hasattr(torch, name)]


NARROW = dtypes(
    "float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu bfloat16 "
    "complex32 bcomplex32"
)
OPAQUE = dtypes("bits8 bits16 bits1x8 bits2x4 bits4x2 float4_e2m1fn_x2")
USUAL = dtypes(
    "bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64 "
    "complex64 complex128"
)
IMAGES = torch.tensor(noise(4, 3, 5, 6))


def saved(content, protocol=2, is_zip=True):
    file = io.BytesIO()
    torch.save(content, file, pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip)
    return file.getvalue()


def read(data):
    Path("a.pt").unlink(missing_ok=True)  # An earlier tree may still map it.
    return load_tensors(write("a.pt", data), keep=False).tree


def rezipped(data, change):
    """The archive with `change(name, content)` in place of each entry. None leaves it out."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            if (content := change(name.partition("/")[2], old.read(name))) is not None:
                new.writestr(name, content)
    return file.getvalue()


def assert_equal(ours, theirs):
    if isinstance(theirs, torch.Tensor):
        assert (f"torch.{ours.dtype}", ours.shape) == (str(theirs.dtype), theirs.shape)
        values = theirs.detach()
        if values.dtype in OPAQUE:
            values = values.view((torch.int8, torch.int16)[values.itemsize - 1])
            np.testing.assert_array_equal(ours.raw, values.numpy())
            return
        if values.dtype in NARROW:
            values = values.to(torch.complex64 if values.is_complex() else torch.float32)
        values = values.resolve_conj().resolve_neg().numpy()
        np.testing.assert_array_equal(ours.numbers(), values, strict=True)
    elif isinstance(theirs, np.ndarray):
        np.testing.assert_array_equal(ours.numbers(), theirs)
        assert (ours.dtype, ours.shape) == (theirs.dtype.name, theirs.shape)
    elif isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert_equal(list(ours.values()), list(theirs.values()))
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_equal(*pair)
    else:
        assert type(ours) is type(theirs) and ours == theirs


def storage_of(dtype, seed=0):
    bits = torch.tensor(noise(120 * dtype.itemsize, seed=seed))
    return (bits % 2 if dtype == torch.bool else bits).view(dtype)


@st.composite
def views(draw, base_at, count):
    """Strides of 0 expand, and lengths of 0 make it empty."""
    base = base_at(draw(st.integers(0, count - 1)))
    axes = draw(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 8)), max_size=4))
    view = base.as_strided([n for n, _ in axes], [s for _, s in axes], draw(st.integers(0, 20)))
    if base.dtype in dtypes("complex32 complex64 complex128") and draw(st.booleans()):
        view = view.conj()
    is_signed = base.dtype in dtypes("int16 bfloat16 float32 complex64")
    return view._neg_view() if is_signed and draw(st.booleans()) else view


@st.composite
def trees(draw, kinds):
    bases = draw(st.lists(st.sampled_from(kinds), min_size=1, max_size=3))
    tensors = views(cache(lambda at: storage_of(bases[at], at)), len(bases))
    plain = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()

    def containers(inner):
        dicts = st.dictionaries(st.text(min_size=1, max_size=4), inner, max_size=3)
        lists = st.lists(inner, max_size=3)
        return lists | lists.map(tuple) | dicts | dicts.map(collections.OrderedDict)

    return [draw(tensors), draw(st.recursive(tensors | plain, containers, max_leaves=8))]


@given(trees(USUAL + NARROW + OPAQUE), st.integers(2, 5))
def test_trees_equal_what_torch_loads(tree, protocol):
    data = saved(tree, protocol)
    assert_equal(read(data), torch.load(io.BytesIO(data), weights_only=False))


@given(trees(USUAL + NARROW + OPAQUE), st.integers(2, 5), st.booleans())
def test_legacy_files_and_plain_pickles_equal_what_was_saved(tree, protocol, is_plain):
    """Torch cannot load its newer dtypes from these, although it saves them."""
    data = pickle.dumps(tree, protocol) if is_plain else saved(tree, protocol, is_zip=False)
    assert_equal(read(data), tree)


@pytest.mark.parametrize("dtype", USUAL + NARROW + OPAQUE, ids=str)
def test_every_dtype(dtype):
    tensor = storage_of(dtype).view(10, 12)[1:, ::2]
    assert_equal(read(saved(tensor)), tensor)
    [info] = as_json("inspect a.pt", code=None)["tensors"]
    assert (f"torch.{info['dtype']}", info["shape"]) == (str(dtype), [9, 6])


@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_every_code_of_the_floats_that_numpy_lacks(dtype):
    codes = (
        np.arange(256, dtype=np.uint8) if dtype.itemsize == 1 else np.arange(1 << 16, dtype="u2")
    )
    tensor = torch.tensor(codes.view(np.uint8)).view(dtype)
    assert_equal(read(saved(tensor)), tensor)


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "bsc"])
def test_sparse_tensors_keep_their_values_and_shape(layout, is_zip):
    dense = torch.arange(24.0).view(4, 6) * (torch.arange(6) < 2)
    blocks = (2, 2) if layout[0] == "b" else None
    sparse = dense.to_sparse(layout=getattr(torch, f"sparse_{layout}"), blocksize=blocks)
    ours = read(saved(sparse, is_zip=is_zip))
    assert ours.shape == (4, 6) and ours.raw.tolist() == sparse.values().tolist()
    assert as_json("inspect a.pt")["tensors"][0]["mean"] == pytest.approx(dense.mean().item())


@pytest.mark.parametrize("dtype", dtypes("float32 bfloat16 int64 bool"), ids=str)
@pytest.mark.parametrize(
    ("places", "size"), [([[2, 0, 2], [1, 1, 1]], (3, 2, 2)), (np.empty((0, 3), int), (2,))]
)
def test_values_at_one_place_are_added(places, size, dtype):
    sparse = torch.sparse_coo_tensor(places, torch.arange(6).view(3, 2).to(dtype), size)
    assert read(saved(sparse)).numbers().tolist() == sparse.coalesce().values().tolist()


@pytest.mark.parametrize("dtype", dtypes("qint8 quint8 qint32 quint4x2 quint2x4"), ids=str)
def test_quantized_tensors_give_their_real_values(dtype):
    real, scales = IMAGES / 50, torch.tensor([0.1, 0.2, 0.3])
    tensors = [torch.quantize_per_tensor(real, 0.3, 1, dtype)]
    if dtype != torch.qint32:
        tensors.append(torch.quantize_per_channel(real, scales, scales * 2, 1, dtype))
    if "x" not in str(dtype):
        tensors.append(torch.quantize_per_channel(real, scales, torch.arange(3), 1, dtype))
        tensors.append(tensors[0][1:, :, ::2])
    for tensor in tensors:
        np.testing.assert_allclose(read(saved(tensor)).numbers(), tensor.dequantize(), 1e-6, 1e-6)
    torch.testing.assert_close(collated("a.pt")["images"], tensors[-1].dequantize())


def test_nested_tensors_are_lists():
    parts = [torch.rand(2, 3), torch.rand(4, 3), torch.rand(0, 3)]
    jagged = torch.nested.nested_tensor(parts, layout=torch.jagged)
    holes = torch.nested.nested_tensor_from_jagged(
        torch.rand(9, 2), torch.tensor([0, 4, 9]), torch.tensor([2, 3])
    )
    for nested in (torch.nested.nested_tensor(parts), jagged, jagged.transpose(1, 2), holes):
        assert_equal(read(saved(nested)), nested.unbind())


class Marked(torch.Tensor):
    pass


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass(slots=True)
class Slotted:
    weight: torch.Tensor


Slotted.Inner = type("Inner", (), {"__qualname__": "Slotted.Inner"})


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_parameters_subclasses_and_objects(protocol, is_zip):
    values = torch.rand(2, 3)
    noted, inner = torch.nn.Parameter(values), Slotted.Inner()
    noted.note, inner.held = "a", values
    plain = [torch.nn.Parameter(values), noted, values.as_subclass(Marked)]
    content = {
        "plain": plain,
        "meta": torch.empty(2, 1 << 40, device="meta"),
        "inner": inner,
        "enum": Colour.RED,
        "groups": collections.defaultdict(list, {0: values}),
        "words": [torch.float16, torch.Size([1, 2]), {3}, b"abc", collections.Counter("aa")],
    }
    tree = read(saved(content, protocol, is_zip))
    assert_equal(tree["plain"], [values] * 3)
    assert (tree["meta"].shape, tree["meta"].device) == ((2, 1 << 40), "meta")
    assert tree["inner"].class_name == f"{__name__}.Slotted.Inner"
    assert_equal([tree["inner"], tree["groups"]], [{"held": values}, {"0": values}])
    assert tree["enum"].class_name == f"{__name__}.Colour"
    assert tree["words"] == ["torch.float16", [1, 2], [3], "abc", {"a": 2}]
    assert len(as_json("inspect a.pt --check")["tensors"]) == 6


def test_slots_and_class_names_beyond_ascii():
    [(_, found)] = tensors_in(read(saved(Slotted(IMAGES))))
    assert_equal(found, IMAGES)
    assert read(b"\x80\x03c" + "mödule\nÄ\n)R.".encode()).class_name == "mödule.Ä"


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_whole_module_of_an_unknown_class_has_the_names_of_its_state_dict(is_zip, monkeypatch):
    module = types.ModuleType("private_code")
    module.Net = type("Net", (torch.nn.Sequential,), {"__module__": "private_code"})
    net = module.Net(torch.nn.Conv2d(1, 2, 3), torch.nn.BatchNorm2d(2))
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "private_code", module)
        data = saved(net, is_zip=is_zip)
    assert_equal(dict(tensors_in(read(data))), net.state_dict())


@pytest.mark.parametrize("dtype", dtypes("int16 bfloat16 float64 complex64"), ids=str)
def test_a_file_from_a_big_endian_machine(dtype):
    tensor = torch.arange(6).to(dtype)
    size = dtype.itemsize // (1 + dtype.is_complex)

    def swapped(name, content):
        if name.startswith("data/"):
            return np.frombuffer(content, f"u{size}").byteswap().tobytes()
        return b"big" if name == "byteorder" else content

    assert_equal(read(rezipped(saved(tensor), swapped)), tensor)


def test_a_file_without_checksums():
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(IMAGES, "a.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    assert_same(collated("a.pt")["images"], IMAGES)


@pytest.mark.parametrize("protocol", range(6))
def test_pickled_arrays(protocol):
    cube = noise(3, 4, 5, dtype=np.uint16)
    arrays = [cube, cube.T, cube.transpose(1, 0, 2), cube[:, ::2], cube.astype(">f4"), cube[:0]]
    arrays += [cube.transpose(1, 2, 0), np.array(1.5), np.array(["a", "bc"]), cube > 9, IMAGES]
    scalars = [np.float32(0.5), np.int64(3), np.bool_(True), np.str_("a"), np.str_("")]
    tree = read(pickle.dumps([arrays, scalars, np.array([1, "a"], object)], protocol))
    assert_equal(tree, [arrays, [0.5, 3, True, "a", ""], [1, "a"]])


def test_several_pickles_in_one_file_are_a_list():
    write("a.pkl", pickle.dumps(IMAGES.numpy()) + pickle.dumps([3, 1, 2, 0], 2) + b"\n")
    batch = collated("a.pkl")
    assert_same([batch["images"], batch["labels"].tolist()], [IMAGES, [3, 1, 2, 0]])


def python2_pickle(content):
    """What Python 2 writes for a dict, whose texts are bytes there."""

    def encoded(value):
        if isinstance(value, str | bytes):
            data = value.encode() if isinstance(value, str) else value
            return b"T" + struct.pack("<I", len(data)) + data
        if isinstance(value, int):
            return b"J" + struct.pack("<i", value)
        if isinstance(value, list):
            return b"](" + b"".join(map(encoded, value)) + b"e"
        return (
            b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85U\1b\x87R(K\1("
            + b"".join(map(encoded, value.shape))
            + b"tcnumpy\ndtype\nU\2u1K\0K\1\x87R(K\3U\1|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb"
            + b"\x89"
            + encoded(value.tobytes())
            + b"tb"
        )

    return b"\x80\2}q\1(" + b"".join(encoded(k) + encoded(v) for k, v in content.items()) + b"u."


def test_pickles_of_python_2():
    content = {"data": noise(2, 300), "labels": [6, 9]}
    data = python2_pickle(content)
    assert_equal(read(data), pickle.loads(data, encoding="latin1"))
    assert read(b"(dp0\nS'caf\\xc3\\xa9'\np1\nI1\ns.") == {"café": 1}


def test_what_a_caller_has_allowed_torch_to_load_has_no_effect():
    allowed = [np.ndarray, np.dtype, np._core.multiarray._reconstruct, Colour]
    with torch.serialization.safe_globals(allowed):
        tree = read(saved([IMAGES.numpy(), Colour.RED]))
    assert_equal(tree[0], IMAGES.numpy())
    assert isinstance(tree[1], Instance)


def test_tuples_that_many_dicts_share_as_keys_are_no_repeats():
    key = tuple(range(100))
    assert len(read(saved([{key: 1} for _ in range(10_100)]))) == 10_100


def test_entries_with_one_full_name_do_not_stop_inspect():
    torch.save({"a.b": 1, "a": {"b": torch.ones(2)}, "c": {"d.e": torch.ones(2)}}, "a.pt")
    assert as_json("inspect a.pt")["tensors"][-1]["mean"] == 1


def twice_with_one_pickler():
    file, shared = io.BytesIO(), [1]
    pickler = pickle.Pickler(file, 2)
    pickler.dump(shared)
    pickler.dump([shared])
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"\x80\3cjoblib.numpy_pickle\nNumpyArrayWrapper\n)\x81}b\xff\xfe", "joblib"),
        (b"\x80\4\x8c\x13joblib.numpy_pickle\x8c\1A\x93)\x81}b\xff\xfe", "joblib"),
        (pickle.dumps(noise(3), 5, buffer_callback=lambda _: None), "parts outside it"),
        (pickle.dumps([1]) + b"raw values", "followed by data of another kind"),
        (zipfile.ZipFile(io.BytesIO(saved(IMAGES))).read("archive/data.pkl"), "only the index"),
        (b"\x80\2ctorch._utils\n_rebuild_tensor_v2\n)R.", "cannot interpret"),
        (twice_with_one_pickler(), "more objects than|cannot interpret"),
    ],
    ids=range(7),
)
def test_what_may_be_valid_is_not_called_damaged(data, words):
    with pytest.raises(LeftUnopened, match=words):
        read(data)


@pytest.mark.parametrize("kind", ["zip", "legacy", 0, 2, 4, 5])
def test_a_file_that_is_cut_off_anywhere_says_so(kind):
    content = {"a": torch.ones(2), "b": noise(3)}
    is_plain = isinstance(kind, int)
    data = pickle.dumps(content, kind) if is_plain else saved(content, is_zip=kind == "zip")
    for end in range(5, len(data)):
        with pytest.raises(Unreadable, match="damaged or cut off"):
            decode_tensors(io.BytesIO(data[:end]), "a")


@pytest.mark.parametrize(("keep", "words"), [(None, "lacks its entry"), (7, "7 of its 360")])
def test_a_missing_or_short_storage_is_damage(keep, words):
    cut = rezipped(saved(IMAGES), lambda name, d: keep and d[:keep] if name == "data/0" else d)
    assert words in refused("collate", write("a.pt", cut))


def test_long_lists_of_texts_are_screened_once_and_shared(monkeypatch):
    from colout_cli.formats.tensors.pickles import screening

    classes, calls, pattern = [f"class {n}" for n in range(3000)], [], screening._plain_items()
    first = read(saved({"classes": classes, "n": 1}))
    monkeypatch.setattr(screening, "_plain_items", lambda: calls.append(1) or pattern)
    second = read(saved({"classes": classes, "n": 2}))
    assert second["classes"] is first["classes"] and first["classes"] == classes
    assert len(calls) < 3
    assert isinstance(read(saved([*classes[:500], IMAGES, *classes]))[500], Tensor)


@pytest.mark.parametrize(
    "content",
    [
        {"k" * 300: list(range(1_100_000))},
        {"texts": ["p" * 30_000] * 50_000},
        {"note": "joblib.numpy_pickle was used"},
    ],
    ids=["long key", "repeated text", "a module's name"],
)
def test_plain_content_that_only_resembles_a_bad_pickle(content):
    torch.save(content, "a.pt")
    assert load_tensors(Path("a.pt"), keep=False).tree == content


def test_a_module_within_forty_others():
    module = torch.nn.Linear(2, 1)
    for _ in range(40):
        module = torch.nn.Sequential(module)
    torch.save(module, "a.pt")
    assert [info["name"] for info in as_json("inspect a.pt")["tensors"]] == [*module.state_dict()]


@pytest.mark.parametrize("is_zip", [True, False])
def test_arrays_within_the_pickle_count_as_held_in_memory(is_zip):
    torch.save(np.ones(100_000, np.uint8), "a.pt", _use_new_zipfile_serialization=is_zip)
    assert load_tensors(Path("a.pt")).unpacked_bytes >= 100_000
