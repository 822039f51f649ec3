"""What a job read, left out and wrote."""

from dataclasses import dataclass, field
from typing import Literal

Status = Literal["written", "up to date", "dry run"]


@dataclass
class Summary:
    source: str
    output: str
    kind: str
    """`images`, `shards`, `batch`, `batches` or `preview`."""
    status: Status = "written"
    read: int = 0
    """With `copies`, it equals `samples`, `dropped` and the entries of `skipped` together."""
    unreadable_files: int = 0
    """Tensor files that were left out whole. Each counts as one in `read`."""
    copies: int = 0
    """The samples that --copies added."""
    samples: int = 0
    files: int = 0
    reused: int = 0
    """Files that an earlier run had already finished."""
    mended: list[str] = field(default_factory=list)
    """Files of an earlier run that were damaged, and are written again."""
    unchanged: int = 0
    """Images that this run copied byte for byte."""
    bytes: int = 0
    shapes: list[list[int]] = field(default_factory=list)
    """`N×C×H×W` of each shard or batch; the largest sides, where samples differ."""
    sizes: list[list[int]] = field(default_factory=list)
    """The smallest and the largest sample."""
    dtype: str | None = None
    classes: int = 0
    mean: list[float] | None = None
    std: list[float] | None = None
    steps: list[dict[str, object]] = field(default_factory=list)
    order: str | None = None
    padding: float | None = None
    bucketed_padding: float | None = None
    """What `bucketed_batch_size` in bucket order would make it, where that is much less."""
    bucketed_batch_size: int | None = None
    dropped: int = 0
    missing_labels: int = 0
    missing_texts: int = 0
    skipped: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
