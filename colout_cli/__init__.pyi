# The public names. `__init__.py` reads this file, and imports each name when it is first used.

from .api.collaters import PaddedTensor as PaddedTensor
from .api.collaters import PaddingCollater as PaddingCollater
from .api.collaters import by_descending_width as by_descending_width
from .api.colout import ColOutTransform as ColOutTransform
from .api.colout import colout_batch as colout_batch
from .api.dataset import open_dataset as open_dataset
from .api.loader import BatchLoader as BatchLoader
from .api.nested import collate as collate
from .api.nested import collate_non_null as collate_non_null
from .api.padding import pad_all as pad_all
from .api.padding import pad_sequence as pad_sequence
from .api.transforms import Normalize as Normalize
from .api.transforms import ToTensor as ToTensor
from .api.transforms import normalize as normalize
from .api.transforms import to_tensor as to_tensor
from .errors import ColoutError as ColoutError

__version__: str
