"""ColOut, normalization and padded batches for PyTorch. Torch loads when a name is first used."""

from colout_cli.version import __version__ as __version__
lazy from colout_cli.api.collaters import PaddedTensor, PaddingCollater, by_descending_width
lazy from colout_cli.api.colout import ColOutTransform, colout_batch
lazy from colout_cli.api.dataset import open_dataset
lazy from colout_cli.api.loader import BatchLoader
lazy from colout_cli.api.nested import collate, collate_non_null
lazy from colout_cli.api.padding import pad_all, pad_sequence
lazy from colout_cli.api.transforms import Normalize, ToTensor, normalize, to_tensor
lazy from colout_cli.errors import ColoutError

__all__ = [
    "BatchLoader",
    "ColOutTransform",
    "ColoutError",
    "Normalize",
    "PaddedTensor",
    "PaddingCollater",
    "ToTensor",
    "by_descending_width",
    "collate",
    "collate_non_null",
    "colout_batch",
    "normalize",
    "open_dataset",
    "pad_all",
    "pad_sequence",
    "to_tensor",
]
