"""ColOut, normalization and padded batches for PyTorch. Torch loads when a name is first used."""

import lazy_loader

from colout_cli.version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
