import doctest
import inspect
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import colout_cli
from tests.helpers import ROOT, colout, load, load_all, make_images, noise, save, write
from tests.jobs.test_download import archives  # noqa: F401

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_command_reference_is_current():
    reference = runpy.run_path(str(DOCS / "generate.py"))["reference"]
    assert (DOCS / "commands.md").read_text() == reference(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
        assert (page.parent / target).exists()


@pytest.mark.parametrize(
    "code", [code for page in PAGES for code in blocks(page, "python")], ids=lambda _: ""
)
def test_python_examples_run(code):
    shutil.copytree(ROOT / "sample_data", "sample_data")
    colout("collate sample_data --pad")
    exec(code, {})


@pytest.mark.usefixtures("archives")
def test_recipes_run():
    for split, count in (("train", 8), ("val", 2)):
        make_images(f"pets/{split}", count)
    for key, pixels in make_images("photos", 3).items():
        save(f"masks/{key}", pixels[..., 0] % 4)
    for name in ("VOC2012/JPEGImages/a", "VOC2012/JPEGImages/b", "faces/train_images/a"):
        save(f"{name}.jpg")
    for kind in ("Class", "Object"):
        save(f"VOC2012/Segmentation{kind}/a.png", noise(8, 9) % 3)
    write("faces/train.csv", "id,age\na,31\n")
    save("lines/a.bin.png", noise(30, 200))
    write("lines/a.gt.txt", "a line\n")
    np.savez("unknown.npz", x_train=noise(9, 8, 8), x_test=noise(5, 8, 8), y_test=np.arange(5))
    for line in "".join(blocks(DOCS / "recipes.md", "sh")).splitlines():
        colout(line.removeprefix("colout ").replace("download", "download --mirror archives"))
    [train], [val] = load_all("train"), load_all("val")
    assert train["meta"]["mean"] == val["meta"]["mean"] and val["images"].shape == (2, 3, 224, 224)
    assert load_all("line-batches")[0]["texts"] == ["a line"] and "masks" in load_all("segments")[0]
    assert load("faces.pt")["labels"].tolist() == [31] and len(load_all("voc")[0]["masks"]) == 1
    assert len(list(Path("pictures").glob("*/*.png"))) == 5


@pytest.mark.parametrize("name", colout_cli.__all__)
def test_a_public_name_explains_each_argument_and_has_an_example_that_holds(name):
    public = getattr(colout_cli, name)
    text = inspect.getdoc(public)
    parameters = inspect.signature(public).parameters.values()
    arguments = [each.name for each in parameters if each.kind is not each.VAR_KEYWORD]
    assert re.findall(r"(?m)^    (\w+): ", text.partition("Returns:")[0]) == arguments

    shutil.copytree(ROOT / "sample_data", "sample_data")
    names = {each: getattr(colout_cli, each) for each in colout_cli.__all__}
    example = doctest.DocTestParser().get_doctest(
        text, names | {"np": np, "torch": torch}, name, None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


@pytest.mark.parametrize("excerpt", blocks(DOCS / "architecture.md", "py"), ids=lambda _: "")
def test_excerpts_are_real_code(excerpt):
    pieces = [piece.strip() for piece in excerpt.split("    ...\n")]
    pattern = re.compile(".*".join(map(re.escape, pieces)), re.DOTALL)
    assert any(pattern.search(path.read_text()) for path in (ROOT / "colout_cli").rglob("*.py"))
