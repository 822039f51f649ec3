"""Saying what to write for a keyword argument that we do not have."""

from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from inspect import signature

INSTEAD_OF_TORCH = {
    "shuffle": 'write order="shuffle" for True, and order="input" for False',
    "num_workers": "write workers=",
    "num_replicas": "write world_size=",
    "pin_memory": 'write device="cuda", which pins by itself',
    "persistent_workers": "leave it out, as workers cost little to start",
    "prefetch_factor": "leave it out, as each worker is about one batch ahead",
    "timeout": "leave it out, as a worker that dies raises an error at once",
    "multiprocessing_context": "leave it out, as workers are threads",
    "in_order": "leave it out, as batches always come in their planned order",
    "generator": "write seed=",
    "worker_init_fn": "write seed=, which fixes every draw",
    "sampler": "write order=; ranks come from torch.distributed, or from rank= and world_size=",
    "batch_sampler": "write batch_size= or max_pixels=, and order=",
    "collate_fn": "write pad=True, or give open_dataset(source) to a DataLoader",
    "colout": "write p_row=0.15 to run ColOut, and leave it out otherwise",
    "transform": "write resize=, crop=, p_row= and normalize=, or use open_dataset",
}
"""What to write in BatchLoader for the arguments of torch's loaders, samplers and datasets."""


def refuse_keywords(
    function: Callable[..., object], unknown: Iterable[str], instead: Mapping[str, str]
) -> None:
    """Raise `TypeError` with advice for each of the `unknown` keywords, if there are any."""

    def advice(name: str) -> str:
        if name in instead:
            return instead[name]
        parameters = signature(function).parameters.values()
        known = [each.name for each in parameters if each.kind is not each.VAR_KEYWORD]
        close = get_close_matches(name, known, 1)
        return f"did you mean {close[0]}=?" if close else f"its options are {', '.join(known)}"

    if wrong := [f"{name}=: {advice(name)}" for name in unknown]:
        raise TypeError(f"expected options of {function.__name__}, got {'; and '.join(wrong)}")
