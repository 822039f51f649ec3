"""How a job runs, as against what it computes."""

from dataclasses import dataclass, field

from colout_cli.runtime.progress import Progress


@dataclass(frozen=True)
class Run:
    device: str = "cpu"
    workers: int | None = None
    cluster: str | None = None
    overwrite: bool = False
    skip_bad: bool = False
    dry_run: bool = False
    progress: Progress = field(default_factory=Progress)
