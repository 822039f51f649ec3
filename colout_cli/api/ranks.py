"""Which share of the batches this process gets."""

from dataclasses import dataclass

from torch import distributed


@dataclass(frozen=True)
class Ranks:
    """What the caller gave. The rest comes from `torch.distributed`, whenever it is asked for."""

    rank: int | None
    world_size: int | None

    @property
    def is_settled(self) -> bool:
        """Whether no process group that is made later can change the world size."""
        return self.world_size is not None or _has_group()

    def now(self) -> tuple[int, int]:
        """The rank and the world size."""
        rank, world_size = self.rank, self.world_size
        if _has_group() and world_size != 1:
            if rank is None and world_size not in (None, distributed.get_world_size()):
                raise ValueError(
                    f"expected a rank with world_size={world_size}, since the process group has "
                    f"another size, {distributed.get_world_size()}"
                )
            rank = distributed.get_rank() if rank is None else rank
            world_size = distributed.get_world_size() if world_size is None else world_size
        rank, world_size = rank or 0, 1 if world_size is None else world_size
        if not 0 <= rank < world_size:
            raise ValueError(
                f"expected 0 <= rank < world_size, got {rank} and {world_size}; give both, or "
                "neither to take them from torch.distributed"
            )
        return rank, world_size


def _has_group() -> bool:
    return distributed.is_available() and distributed.is_initialized()
