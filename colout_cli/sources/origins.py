"""Telling the outputs that were made from a folder's own files from those that are its data.

An output's origin names a few files of its source, with a digest of each. It holds no path to
the source, so it stays true when either of them is moved.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from colout_cli.errors import counted, some
from colout_cli.formats.schema import Manifest, Origin, Record
from colout_cli.formats.tensors import has_tensor_name
from colout_cli.sources.content import file_digest, spread, spread_samples
from colout_cli.sources.masks import IMAGES
from colout_cli.sources.samples import Source, split_suffix

FILES = 16
BYTES_A_FILE = 1 << 14
_COPY_NUMBER = re.compile(r"-copy\d+$")


def origin_of(source: Source) -> Origin:
    root = source.root
    if source.is_images:
        names = spread_samples(source.samples, FILES).keys.tolist()
    else:
        names = [path.relative_to(root).as_posix() for path in spread(source.tensor_files, FILES)]
    return {
        "files": {name: file_digest(root / name, BYTES_A_FILE) for name in names},
        "outputs": [manifest.identity for manifest in spread([*source.outputs.values()], FILES)],
    }


def derived_folders(root: Path, names: Sequence[str], outputs: Mapping[str, Manifest]) -> list[str]:
    """Those of the `outputs` below `root` whose own source is among the files `names`.

    Outputs go by their folder's relative path, with a final slash. That of `root` is empty.
    """
    inner = {folder: manifest for folder, manifest in outputs.items() if folder}
    if not inner:
        return []
    files = _Files(root, names, outputs, [manifest.origin for manifest in inner.values()])
    return [
        folder
        for folder, manifest in inner.items()
        if files.hold_source(folder, manifest.origin)
        or (manifest.inside_source and files.surround(folder, manifest))
    ]


def derived_files(source: Source, names: Sequence[str], batches: Mapping[str, Record]) -> list[str]:
    """Those single `batches` whose own source is among the tensor files `names` of the source."""
    outputs = {
        "" if folder == source.root else f"{folder.relative_to(source.root).as_posix()}/": manifest
        for folder, manifest in source.outputs.items()
        if folder.is_relative_to(source.root)
    }
    files = _Files(source.root, names, outputs, [each.get("origin") for each in batches.values()])

    def is_derived(name: str, record: Record) -> bool:
        if (origin := record.get("origin")) is None:  # Version 0.1.0 recorded none.
            return len(batches) < len(names)
        was_inside = bool(record.get("inside_source"))
        return files.hold_source(name, origin) or (was_inside and files.have_names(name, origin))

    return [name for name, record in batches.items() if is_derived(name, record)]


def derived_note(outputs: Sequence[str]) -> str:
    return f"{counted(len(outputs), 'output')} made from these same files not read: {some(outputs)}"


class _Files:
    """The files below a folder, among which the sources of some `origins` are looked for."""

    def __init__(
        self,
        root: Path,
        names: Sequence[str],
        outputs: Mapping[str, Manifest],
        origins: Sequence[Origin | None],
    ) -> None:
        self._names = set(names)
        self._stems: set[str] | None = None
        wanted = {_base(name) for each in origins if each for name in each["files"]}
        were_sources = {output for each in origins if each for output in each["outputs"]}
        # An output can hold byte copies of its source, so its files count as a source only for
        # the outputs that say they were made from it.
        writers = {
            folder + name: manifest.identity
            for folder, manifest in outputs.items()
            for name in manifest.files
            if _base(name) in wanted
        }
        self._found: dict[tuple[str, str, str | None], list[str]] = defaultdict(list)
        for name in (name for name in names if _base(name) in wanted):
            if (writer := writers.get(name)) is None or writer in were_sources:
                digest = file_digest(os.path.join(root, name), BYTES_A_FILE)
                self._found[_base(name), digest, writer].append(name)

    def hold_source(self, output: str, origin: Origin | None) -> bool:
        """Whether most files of the origin are here, with their content, outside the `output`."""
        if origin is None:
            return False

        def is_here(name: str, digest: str) -> bool:
            keys = ((_base(name), digest, writer) for writer in (None, *origin["outputs"]))
            places = (place for key in keys for place in self._found.get(key, ()))
            return any(not place.startswith(output) for place in places)

        return 2 * sum(is_here(*file) for file in origin["files"].items()) > len(origin["files"])

    def have_names(self, output: str, origin: Origin) -> bool:
        """Whether a folder above `output` has a file of the origin, even if it was edited since."""
        paths = (folder + name for folder in _above(output) for name in origin["files"])
        return any(path in self._names and not path.startswith(output) for path in paths)

    def surround(self, output: str, manifest: Manifest) -> bool:
        """Whether an output that was written inside its source is still there."""
        if manifest.origin:
            return self.have_names(output, manifest.origin)
        # Version 0.1.0 recorded no origin. The names of images still show where they came from.
        if manifest.record["kind"] != "images" or any(map(has_tensor_name, self._names)):
            return True
        self._stems = self._stems or {split_suffix(name)[0] for name in self._names}
        stems = [split_suffix(name)[0] for name in spread(manifest.files, FILES)]
        stems += [_COPY_NUMBER.sub("", stem).replace(f"{IMAGES}/", "", 1) for stem in stems]
        names = (up + stem for up in _above(output) for stem in stems)
        return any(name in self._stems and not name.startswith(output) for name in names)


def _base(name: str) -> str:
    return name.rpartition("/")[2]


def _above(folder: str) -> Iterator[str]:
    """`a/` and the root, for `a/b/` or `a/b.pt`."""
    while folder:
        folder = folder[: folder.rfind("/", 0, -1) + 1]
        yield folder
