"""Making the origins of a new output. `layout/origins.py` recognizes a source by them."""

from pathlib import Path

from colout_cli.formats.record import Origin
from colout_cli.formats.storage import lies_in
from colout_cli.layout.origins import BYTES_PER_FILE, FILES_PER_ORIGIN, place_digest
from colout_cli.samples.content import file_digest, spread, spread_samples
from colout_cli.sources.source import Source

MOST_ORIGINS = 8


def origins_of(source: Source, output: Path) -> list[Origin]:
    """What an `output` records of its source, so that the source is recognized later."""
    names = spread_samples(source.samples.first_of_each_file(), FILES_PER_ORIGIN).file_names()
    folder = output.parent
    if source.is_one_file:  # A folder holds its outputs, and a file has them beside it.
        is_near = place_digest(folder) == place_digest(source.root)
    else:
        is_near = lies_in(folder, source.root)
    own = Origin(
        {n: file_digest(source.reader.storage, source.root / n, BYTES_PER_FILE) for n in names},
        [manifest.identity for manifest in spread([*source.outputs.values()], FILES_PER_ORIGIN)],
        place_digest(source.path) if is_near else None,
    )
    return [own, *_earlier_origins(source)][:MOST_ORIGINS]


def _earlier_origins(source: Source) -> list[Origin]:
    """The origins of a source that is one output, or a part of one, and nothing else."""
    if source.is_one_file and source.record and source.record.origins:
        return source.record.origins
    around = (m for folder, m in source.outputs.items() if source.root.is_relative_to(folder))
    return next((manifest.origins for manifest in around), [])
