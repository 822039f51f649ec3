"""Keyword arguments as other libraries spell them: taking them, or saying what to write."""

from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from functools import wraps
from inspect import signature
from typing import Any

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
    "sampler": "write order=, balance= or weights=; ranks come from torch.distributed, or rank=",
    "batch_sampler": "write batch_size= or max_pixels=, and order=",
    "collate_fn": "write pad=True, or give open_dataset(source) to a DataLoader",
    "colout": "write p_row=0.15 to run ColOut, and leave it out otherwise",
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


def first_argument_also[**Arguments, Result](
    *names: str,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Let a function take its first argument under these keywords too."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def renaming(*arguments: Any, **keywords: Any) -> Result:
            given = [keywords.pop(name) for name in names if name in keywords]
            if given and (arguments or len(given) > 1):
                raise TypeError(f"expected the first argument of {function.__name__} only once")
            return function(*given, *arguments, **keywords)

        return renaming

    return decorate
