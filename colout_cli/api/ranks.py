"""Which share of the batches this process gets."""

from dataclasses import dataclass
from multiprocessing import parent_process
from typing import Any

from torch import distributed


@dataclass(frozen=True)
class Ranks:
    """What the caller gave. The rest comes from `torch.distributed`, whenever it is asked for."""

    rank: int | None
    world_size: int | None
    parents_group: tuple[int, int] | None = None
    """A spawned worker of a DataLoader has no process group, and serves its parent's rank."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Ranks, (self.rank, self.world_size, self._group())

    @property
    def is_settled(self) -> bool:
        """Whether no process group that is made later can change the world size."""
        return self.world_size is not None or self._group() is not None

    def now(self) -> tuple[int, int]:
        """The rank and the world size."""
        rank, world_size, group = self.rank, self.world_size, self._group()
        if group and rank is None and world_size not in (None, 1, group[1]):
            raise ValueError(
                f"expected a rank with world_size={world_size}, since the process group has "
                f"another size, {group[1]}"
            )
        usual_rank, usual_size = group if group and world_size != 1 else (0, 1)
        rank = usual_rank if rank is None else rank
        world_size = usual_size if world_size is None else world_size
        if not 0 <= rank < world_size:
            raise ValueError(
                f"expected 0 <= rank < world_size, got {rank} and {world_size}; give both, or "
                "neither to take them from torch.distributed"
            )
        return rank, world_size

    def _group(self) -> tuple[int, int] | None:
        if distributed.is_available() and distributed.is_initialized():
            return distributed.get_rank(), distributed.get_world_size()
        return self.parents_group if parent_process() else None
