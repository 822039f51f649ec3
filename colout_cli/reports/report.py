"""What `inspect` finds, in the shape of its JSON."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from colout_cli.formats.record import StepEntry
from colout_cli.ops.arrays import Array
from colout_cli.ops.stats import Tally

BINS = 16


@dataclass
class Finding:
    kind: str
    where: str
    message: str
    fix: str = ""


@dataclass
class Values:
    """Statistics of finite values; None where there are none."""

    mean: float | None = None
    std: float | None = None
    min: float | None = None
    max: float | None = None
    nan: int = 0
    inf: int = 0
    histogram: list[int] = field(default_factory=list)
    histogram_sampled: bool = False

    @classmethod
    def of(cls, tally: Tally, scale: int = 1, whole: bool = False) -> Values:
        """`scale` undoes a scaling to 0..1, and `whole` says that the values are integers."""
        if not tally.count:
            return cls(nan=tally.nan, inf=tally.inf)
        low, high = (round(end * scale) if whole else end for end in (tally.low, tally.high))
        mean, std = (x * scale if np.isfinite(x) else None for x in (tally.mean, tally.std))
        return cls(mean, std, low, high, tally.nan, tally.inf, tally.histogram(BINS), tally.sampled)


@dataclass
class Spread:
    """The distribution of one number a sample."""

    min: float
    median: float
    max: float
    histogram: list[int]

    @classmethod
    def of(cls, values: Array) -> Spread:
        low, high = values.min().item(), values.max().item()
        counts = np.histogram(values, BINS)[0].tolist() if low < high else [len(values)]
        return cls(low, float(np.median(values)), high, counts)


@dataclass(kw_only=True)
class TensorInfo(Values):
    """Statistics of complex tensors are of magnitudes."""

    name: str
    shape: list[int]
    dtype: str
    bytes: int
    device: str | None


@dataclass
class Node:
    """One line of a file's structure."""

    name: str
    path: str
    type: str
    value: str | None = None
    length: int | None = None
    children: list[Node] = field(default_factory=list)


class FieldFact(NamedTuple):
    """One thing that a field tells. In the JSON, it stands beside the dataset's other entries."""

    key: str
    title: str
    value: int | Spread | dict[str, int] | dict[str, float] | None


@dataclass
class Dataset:
    facts: list[FieldFact]
    samples: int | None = None
    formats: dict[str, int] = field(default_factory=dict)
    dtypes: dict[str, int] = field(default_factory=dict)
    channel_counts: dict[str, int] = field(default_factory=dict)
    height: Spread | None = None
    width: Spread | None = None
    aspect: Spread | None = None
    channels: list[Values] = field(default_factory=list)


@dataclass(kw_only=True)
class Report(Dataset):
    path: str
    kind: str = "unreadable"
    format: str | None = None
    bytes: int = 0
    padding: float | None = None
    splits: dict[str, Dataset] = field(default_factory=dict)
    files: list[dict[str, Any]] = field(default_factory=list)
    """The name, shape and dtype of each shard or batch in a folder."""
    tensors: list[TensorInfo] = field(default_factory=list)
    structure: Node | None = None
    steps: list[StepEntry] = field(default_factory=list)
    layout: dict[str, str] = field(default_factory=dict)
    """Where the splits and each field come from."""
    problems: list[Finding] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)


def json_object(entries: list[tuple[str, Any]]) -> dict[str, Any]:
    """For `asdict`. It puts each of a dataset's `facts` under its own key."""
    result = dict(entries)
    facts = result.pop("facts", ())
    return result | {fact.key: fact.value for fact in facts}
