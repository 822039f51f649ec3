"""ColOut, normalization and padded batches for PyTorch. Torch loads when a name is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from colout_cli.version import __version__ as __version__

if TYPE_CHECKING:
    from colout_cli.api.collaters import PaddedTensor as PaddedTensor
    from colout_cli.api.collaters import PaddingCollater as PaddingCollater
    from colout_cli.api.collaters import by_descending_width as by_descending_width
    from colout_cli.api.colout import ColOutTransform as ColOutTransform
    from colout_cli.api.colout import colout_batch as colout_batch
    from colout_cli.api.dataset import open_dataset as open_dataset
    from colout_cli.api.loader import BatchLoader as BatchLoader
    from colout_cli.api.nested import collate as collate
    from colout_cli.api.nested import collate_non_null as collate_non_null
    from colout_cli.api.padding import pad_all as pad_all
    from colout_cli.api.padding import pad_sequence as pad_sequence
    from colout_cli.api.transforms import Normalize as Normalize
    from colout_cli.api.transforms import ToTensor as ToTensor
    from colout_cli.api.transforms import normalize as normalize
    from colout_cli.api.transforms import to_tensor as to_tensor
    from colout_cli.errors import ColoutError as ColoutError

_MODULES = {
    "api.collaters": ["PaddedTensor", "PaddingCollater", "by_descending_width"],
    "api.colout": ["ColOutTransform", "colout_batch"],
    "api.dataset": ["open_dataset"],
    "api.loader": ["BatchLoader"],
    "api.nested": ["collate", "collate_non_null"],
    "api.padding": ["pad_all", "pad_sequence"],
    "api.transforms": ["Normalize", "ToTensor", "normalize", "to_tensor"],
    "errors": ["ColoutError"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

if not TYPE_CHECKING:  # so that type checkers still notice a misspelt name
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
