import json
import os
from pathlib import Path

import pytest
import torch
from PIL import Image

from colout_cli.jobs import folder_output, guards
from tests.helpers import (
    as_json,
    assert_same,
    collated,
    colout,
    cut_short,
    load,
    load_all,
    refused,
    save,
    times,
    tree,
    write,
)

JOBS = {
    "augment imgs -o out": "out",
    "augment imgs -o out --shard-size 4": "out",
    "collate imgs --pad --batch-size 4 --order input -o out": "out",
    "collate imgs --pad -o out/one.pt": "out/one.pt",
}
SWAP_STEPS = 10
"""Three manifests written, four old shards removed, and three new ones moved."""
each_job = pytest.mark.parametrize("job", JOBS)


def test_formats_follow_the_source():
    for name in ("a.jpg", "b.TIF", "c.webp", "d.png"):
        save(f"imgs/{name}")
    save("imgs/e.jpg", format="PNG")
    colout("augment imgs")
    formats = {
        name: Image.open(f"augmented/{name}").format
        for name in tree("augmented")
        if name != "colout.json"
    }
    assert formats == {
        "a.jpg": "JPEG",
        "b.TIF": "TIFF",
        "c.png": "PNG",
        "d.png": "PNG",
        "e.png": "PNG",
    }


@pytest.mark.parametrize("quality", [95, 40])
def test_jpeg_pixels_equal_those_that_pillow_would_write(quality):
    source = save("a.jpg", Image.radial_gradient("L").convert("RGB"))
    colout(f"augment a.jpg --no-colout --quality {quality}")
    expected = save("b.jpg", Image.open(source), quality=quality)
    assert Image.open("augmented/a.jpg").tobytes() == Image.open(expected).tobytes()


@each_job
def test_a_dry_run_foretells_and_writes_nothing(imgs, job):
    plan = as_json(f"{job} --dry-run")
    assert os.listdir() == ["imgs"]
    done = as_json(job)
    assert all(plan[key] == done[key] for key in ("samples", "files", "shapes", "padding"))
    assert plan["bytes"] == pytest.approx(done["bytes"], rel=0.2)
    assert done["bytes"] == sum(
        len(data) for name, data in tree("out").items() if name != "colout.json"
    )


@each_job
def test_the_same_command_is_up_to_date(imgs, job):
    colout(job)
    before = times("out")
    assert "is up to date" in colout(f"{job} --workers 1").stdout
    assert times("out") == before


@each_job
def test_other_settings_or_inputs_are_named_and_refused(imgs, job):
    colout(job)
    before = tree("out")
    assert "--seed was 0 and is now 1" in refused(f"{job} --seed 1")
    save("imgs/cat/000.png")
    assert "other inputs" in refused(job)
    assert tree("out") == before
    colout(f"{job} --overwrite")
    colout(job.replace("out", "clean"))
    assert tree("out") == tree("clean") != before


def test_overwrite_leaves_no_stale_file_and_keeps_the_users(imgs):
    colout("augment imgs -o out")
    write("out/cat/notes.txt", "mine")
    colout("augment imgs -o out --format pt --overwrite")
    assert list(tree("out")) == ["cat/notes.txt", "colout.json", "shard-00000.pt"]
    assert not Path("out/dog").exists()


@each_job
def test_a_refused_or_failed_overwrite_keeps_the_old_result(imgs, job):
    colout(job)
    before = tree("out")
    assert "smaller than --crop" in refused(f"{job} --overwrite --crop 500x500")
    cut_short("imgs/dog/011.png")
    assert "dog/011.png" in refused(f"{job} --overwrite --seed 1")
    assert {name: data for name, data in tree("out").items() if name[0] != "."} == before
    assert len(collated(f"{JOBS[job]} --pad")["keys"]) == 12
    colout(f"{job} --overwrite --seed 1 --skip-bad")
    assert not any(name[0] == "." for name in tree("out"))


def test_a_failed_overwrite_leaves_nothing_to_one_with_other_settings(imgs):
    job = "augment imgs --shard-size 4 --workers 1 --overwrite"
    colout(f"{job} -o out")
    cut_short("imgs/dog/011.png")
    assert "dog/011.png" in refused(f"{job} --seed 1 -o out")
    for output in ("out", "clean"):
        colout(f"{job} --seed 2 --skip-bad -o {output}")
    assert tree("out") == tree("clean")


def test_overwrite_deletes_nothing_behind_a_link(imgs):
    colout("augment imgs -o out")
    os.rename("out/cat", "mine")
    Path("out/cat").symlink_to("../mine")
    before = tree("mine")
    colout("augment imgs -o out --format pt --overwrite")
    assert tree("mine") == before


def test_overwrite_keeps_a_users_file_that_has_the_name_of_a_new_one(imgs):
    colout("augment imgs -o out")
    mine = write("out/shard-00000.pt", "mine")
    assert "never replaced" in refused("augment imgs -o out --format pt --overwrite")
    assert mine.read_text() == "mine"


@pytest.mark.parametrize("moment", range(1, SWAP_STEPS + 1))
def test_a_swap_that_is_broken_off_ends_with_the_same_command(imgs, monkeypatch, moment):
    job, calls = (
        "augment imgs --shard-size 4 --seed 1 --overwrite --workers 1 -o",
        iter(range(1, 999)),
    )
    colout("augment imgs --shard-size 3 -o out")
    colout(f"{job} clean")
    swap = folder_output.FolderOutput._swap

    def breaking(function):
        def call(*arguments, **more):
            if next(calls) == moment:
                raise KeyboardInterrupt
            return function(*arguments, **more)

        return call

    def broken_swap(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", breaking(os.replace))
            patch.setattr(Path, "unlink", breaking(Path.unlink))
            swap(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(folder_output.FolderOutput, "_swap", broken_swap)
        colout(f"{job} out", code=130)
    if moment > 1:
        assert "unfinished" in refused("collate out --pad")
    colout(f"{job} out")
    assert tree("out") == tree("clean")


def test_what_colout_did_not_write_is_never_replaced(imgs):
    write("out/cat/000.png", "mine")
    write("mine.pt", "mine")
    assert "did not write" in refused("augment imgs -o out --format jpeg")
    assert "never replaced" in refused("augment imgs -o out")
    assert "never replaced" in refused("augment imgs -o out --overwrite")
    assert "never replaced" in refused("collate imgs --pad -o mine.pt --overwrite")
    assert tree("out") == {"cat/000.png": b"mine"} and Path("mine.pt").read_text() == "mine"


def test_a_dry_run_foretells_that_someone_elses_file_is_in_the_way(imgs):
    torch.save(torch.ones(3), "model.pt")
    assert "never replaced" in refused("collate imgs --pad -o model.pt --dry-run")


def test_sources_are_never_changed(imgs):
    before = tree("imgs")
    colout("collate imgs --pad")
    for line in ("augment imgs -o imgs", "augment imgs -o .", "collate batch.pt --pad"):
        assert "never changed" in refused(f"{line} --overwrite", code=2)
    assert "did not write" in refused("augment imgs -o imgs/cat --overwrite")
    assert tree("imgs") == before


def test_a_manifest_cannot_have_other_files_deleted(imgs):
    colout("augment imgs -o out")
    manifest = json.loads(Path("out/colout.json").read_text())
    write("out/colout.json", json.dumps(manifest | {"files": ["../imgs/cat/000.png"]}))
    assert "outside its folder" in refused("augment imgs -o out --overwrite")
    assert Path("imgs/cat/000.png").exists()


@each_job
@pytest.mark.parametrize("damage", [cut_short, lambda path: write(path, "")])
def test_skip_bad_resumes_a_stopped_run(imgs, job, damage):
    damage("imgs/dog/007.png")
    assert all(words in refused(job) for words in ("dog/007.png", "--skip-bad"))
    summary = as_json(f"{job} --skip-bad")
    assert summary["samples"] == 11 and [entry["key"] for entry in summary["skipped"]] == [
        "dog/007.png"
    ]
    record = (
        load("out/one.pt")["meta"]
        if "one" in job
        else json.loads(Path("out/colout.json").read_text())
    )
    assert record["skipped"] == summary["skipped"] == as_json(f"{job} --skip-bad")["skipped"]
    colout(f"{job.replace('out', 'clean')} --skip-bad")
    assert tree("out") == tree("clean")
    if " 4" in job:
        assert [len(file["keys"]) for file in load_all("out")] == [4, 4, 3]


def test_a_skipped_sample_leaves_the_others_as_they_are_without_it(imgs):
    for key, pixels in imgs.items():
        save(f"masks/{key}", pixels[..., 0])
    line = "imgs --masks masks --pad-to 99x99 --pad-side center --normalize auto --skip-bad"
    cut_short("imgs/cat/000.png")
    found = collated(line)
    os.remove("imgs/cat/000.png")
    assert_same(found | {"meta": None}, collated(line) | {"meta": None})


def test_a_skipped_sample_has_no_row_in_the_table(imgs):
    write("imgs/cat/000.txt", "lost"), write("imgs/cat/002.txt", "kept")
    cut_short("imgs/cat/000.png")
    colout("augment imgs --skip-bad")
    rows = map(json.loads, Path("augmented/metadata.jsonl").read_text().splitlines())
    assert [row["file_name"] for row in rows] == list(imgs)[1:]


def test_a_batch_of_only_bad_samples_is_left_out(imgs):
    cut_short("imgs/cat/000.png")
    assert as_json("collate imgs --batch-size 1 --skip-bad")["files"] == 11
    colout("inspect batches --check")


def test_unfinished_outputs_are_not_read_and_finished_files_not_redone(imgs):
    cut_short("imgs/dog/011.png")
    job = "augment imgs --shard-size 4"
    assert "dog/011.png" in refused(job)
    before = {path: time for path, time in times("augmented").items() if path.suffix == ".pt"}
    assert "unfinished" in refused("collate --pad")
    assert as_json("inspect augmented --check", code=1)["problems"][0]["kind"] == "unfinished"
    assert as_json(f"{job} --skip-bad")["reused"] == len(before) == 2
    assert before.items() < times("augmented").items()


def test_a_missing_shard_is_an_error_and_is_made_again(imgs):
    colout("augment imgs --shard-size 4")
    before = tree("augmented")
    Path("augmented/shard-00001.pt").unlink()
    assert "shard-00001.pt is missing" in refused("collate --pad")
    assert as_json("augment imgs --shard-size 4")["reused"] == 2
    assert tree("augmented") == before


@each_job
def test_too_little_disk_is_refused_before_writing(imgs, job, monkeypatch):
    monkeypatch.setattr(guards, "free_disk", lambda _: 1000)
    assert "1 kB free" in refused(job)
    assert os.listdir() == ["imgs"]


def test_a_sample_that_has_become_readable_is_another_input(imgs):
    colout("augment imgs --shard-size 1 --max-image-pixels 3000 --skip-bad")
    assert "other inputs" in refused("augment imgs --shard-size 1")


def test_a_resume_writes_a_damaged_shard_again(imgs):
    colout("augment imgs --shard-size 4")
    before = tree("augmented")
    cut_short("augmented/shard-00000.pt")
    Path("augmented/shard-00001.pt").unlink()
    colout("augment imgs --shard-size 4")
    assert tree("augmented") == before


def test_output_names(imgs):
    for name in ("folder/", "x" * 250):
        colout(f"collate imgs --pad -o {name}")
    assert Path("folder/batch.pt").is_file() and Path("x" * 250).is_file()
    assert "like an image" in refused("collate imgs --pad -o a.png", code=2)
    Path("loop").symlink_to("loop")
    assert "is a file" in refused("augment imgs -o loop")


@pytest.mark.parametrize(
    ("job", "copies", "dropped", "written"),
    [
        ("augment imgs", 0, 0, 10),
        ("augment imgs --copies 3 --format pt", 20, 0, 30),
        ("collate imgs --pad --batch-size 5 --order input --drop-last", 0, 2, 8),
    ],
)
def test_a_summary_adds_up(imgs, job, copies, dropped, written):
    write("imgs/cat/000.png", ""), cut_short("imgs/cat/002.png")
    for _ in ("written", "up to date"):
        summary = as_json(f"{job} --skip-bad")
        assert (summary["read"], len(summary["skipped"])) == (12, 2)
        assert [summary[key] for key in ("copies", "dropped", "samples")] == [
            copies,
            dropped,
            written,
        ]
