"""`colout inspect`: from a path to a report."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from colout_cli.errors import DataError, Unreadable, some
from colout_cli.formats.schema import record_in
from colout_cli.formats.tensors import load_tensors, verify_checksums
from colout_cli.formats.tensors.tree import Tensor, node_at, part_at, tensors_in
from colout_cli.ops.arrays import FULL_SCALE
from colout_cli.ops.stats import Tally
from colout_cli.reports import findings, structure
from colout_cli.reports.report import Dataset, Finding, Report, Spread, Values
from colout_cli.reports.survey import Survey, survey
from colout_cli.runtime.workers import Workers
from colout_cli.sources.opening import list_source, missing_images, nothing_in
from colout_cli.sources.options import ReadOptions
from colout_cli.sources.parts import NoImages
from colout_cli.sources.samples import NO_LABEL, Samples, Source, distinct
from colout_cli.sources.splits import is_train


def inspect(path: Path, options: ReadOptions, workers: Workers) -> Report:
    report = Report(path=str(path))
    try:
        source = list_source(path, options, workers)
    except NoImages as error:  # a checkpoint, say
        source = Source(
            path, is_images=False, tensor_files=[path.absolute()], file_bytes=path.stat().st_size
        )
        if options.layout or "--layout" in error.fix or "label" in error.cause:
            source.unreadable.append(error)
    except Unreadable as error:
        findings.add(report, findings.file_finding(error))
        return report
    source.defects += missing_images(source)
    if path.is_dir() and not (len(source.samples) or source.unreadable or source.defects):
        raise nothing_in(source)
    without_images = [
        e.where for e in source.unreadable if isinstance(e, NoImages) and path.is_dir()
    ]
    source.tensor_files += [path.absolute() / name for name in without_images]
    report.bytes = source.file_bytes + sum((path / name).stat().st_size for name in without_images)
    report.kind = (
        "images" if source.is_images else source.record["kind"] if source.record else "tensors"
    )
    report.steps = source.record["steps"] if source.record else []
    findings.add(report, *findings.of_source(source))
    _verify_checksums(report, source, workers)
    surveyed = _survey(report, source, workers) if source.samples.readable.any() else None
    if not source.is_images:
        _describe_files(report, source)
        if path.is_file():
            _describe_structure(report, source, options.tensor or "", surveyed, workers)
        else:
            for name in without_images:
                _check_values(report, path, name, workers)
    return report


def _check_values(report: Report, folder: Path, name: str, workers: Workers) -> None:
    """Look for defects in a checkpoint that lies in the folder."""
    tree = load_tensors(folder / name).tree
    infos = structure.describe_tensors(folder / name, tree, "", {}, workers)
    for finding in structure.findings(tree, infos, ""):
        findings.add(report, replace(finding, where=f"{name} {finding.where}".strip()))


def _verify_checksums(report: Report, source: Source, workers: Workers) -> None:
    paths = source.tensor_files
    if paths:
        workers.progress.start("Verifying", len(paths), "files")
    for failures in workers.map(_checksum_findings, ([path] for path in paths)):
        findings.add(report, *failures)


def _checksum_findings(paths: list[Path]) -> list[Finding]:
    found = []
    for path in paths:
        try:
            verify_checksums(path)
        except Unreadable as error:
            found.append(Finding("checksum", path.name, error.cause, error.fix))
    return found


def _survey(report: Report, source: Source, workers: Workers) -> Survey:
    samples = source.samples.only_readable()
    splits = sorted(
        distinct(samples.splits), key=lambda name: (not is_train(name), "test" in name.lower())
    )
    parts = {name: samples[samples.splits == name] for name in splits} or {"": samples}
    whole = Survey()
    workers.progress.start("Measuring", len(samples))
    for name, part in parts.items():
        total = Survey()
        for result in workers.map(survey, part.in_tasks()):
            total.merge(result)
        whole.merge(total)
        if splits:
            report.splits[name] = _dataset(source, part, total)
    samples = Samples.join(list(parts.values()))  # the order of the digests
    vars(report).update(vars(_dataset(source, samples, whole)))
    findings.add(report, *findings.of_pixels(source, samples, whole, report))
    return whole


def _dataset(source: Source, samples: Samples, survey: Survey) -> Dataset:
    if broken := {error.where for error in survey.unreadable}:
        samples = samples[np.array([key not in broken for key in samples.keys])]
        if not len(samples):
            return Dataset(0)
    heights, widths = samples.sizes.T
    labels = Counter(samples.labels.tolist())
    unlabelled = labels.pop(NO_LABEL, 0)
    shown = sorted(labels) if source.labelled_by == "ids" else range(len(source.classes))
    classes: Counter[str] = Counter()
    for label in shown:
        classes[source.class_name(label)] += labels[label]
    lengths = np.array([len(text) for text in samples.texts if text is not None])
    mask_pixels = survey.mask_pixels.total()
    return Dataset(
        samples=len(samples),
        formats=dict(Counter(samples.formats).most_common()),
        dtypes=dict(Counter(samples.dtypes).most_common()),
        channel_counts={
            str(k): n for k, n in Counter((samples.bands + samples.alpha).tolist()).most_common()
        },
        height=Spread.of(heights),
        width=Spread.of(widths),
        aspect=Spread.of(widths / heights),
        channels=[Values.of(tally) for tally in survey.channels().tallies()],
        classes=dict(classes),
        unlabelled=unlabelled if source.labelled_by else 0,
        mask_classes={str(k): n / mask_pixels for k, n in sorted(survey.mask_pixels.items())},
        texts=len(lengths),
        text_length=Spread.of(lengths) if len(lengths) else None,
    )


def _describe_files(report: Report, source: Source) -> None:
    """The shape of each shard or batch, and the share of padding in them all."""
    stacks = Counter(source.samples.files.tolist())
    stored = 0
    for stack, count in stacks.items():
        images = node_at(load_tensors(stack.path).tree, stack.name)
        tensors = [tensor for _, tensor in tensors_in(images)]
        stored += sum(tensor.raw.size for tensor in tensors)
        shape = list(images.shape) if isinstance(images, Tensor) else None
        report.files.append(
            {"name": stack.path.name, "samples": count, "shape": shape, "dtype": tensors[0].dtype}
        )
    if stacks and source.record:
        samples = source.samples
        report.padding = 1 - int((samples.sizes.prod(axis=1) * samples.bands).sum()) / stored


def _describe_structure(
    report: Report, source: Source, name: str, surveyed: Survey | None, workers: Workers
) -> None:
    file = load_tensors(source.path)
    if (node := part_at(file.tree, name)) is None and name:
        names = [key for key, _ in tensors_in(file.tree)]
        raise DataError(
            f"{source.path} has nothing named {name}.", f"Its tensors are {some(names, 8)}."
        )
    known = _known_values(source, file.tree, surveyed) if surveyed else {}
    report.format = file.format
    report.structure = structure.outline(node, name, name)
    if record_in(file.tree, source.path):  # the report itself tells what `meta` says
        report.structure.children = [
            replace(child, children=[]) if child.path == "meta" else child
            for child in report.structure.children
        ]
    report.tensors = structure.describe_tensors(source.path, node, name, known, workers)
    by_sample = {
        kind: [f.where for f in report.problems if f.kind == kind] for kind in ("nan", "inf")
    }
    report.problems = [finding for finding in report.problems if finding.kind not in by_sample]
    for finding in structure.findings(file.tree, report.tensors, source.path.name):
        if (finding.where in known or "" in known) and by_sample.get(finding.kind):
            finding.message += f", in {some(by_sample[finding.kind])}"
        findings.add(report, finding)


def _known_values(source: Source, tree: object, surveyed: Survey) -> dict[str, Values]:
    """The images' tensor, from its channels' statistics: no padding, and no second pass."""
    name = source.samples.files[0].name
    tensor = node_at(tree, name)
    if not isinstance(tensor, Tensor) or tensor.dtype == "bool":
        return {}
    total = Tally()
    for tally in surveyed.channels().tallies():
        total.merge(tally)
    scale = FULL_SCALE.get(source.samples.dtypes[0], 1)
    return {name: Values.of(total, scale, whole="int" in tensor.dtype)}
