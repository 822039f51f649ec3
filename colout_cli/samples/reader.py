"""What a reader has to do, and what it can do. The readers themselves are in `readers/`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from colout_cli.errors import DataError, Unreadable
from colout_cli.formats.record import OutputKind, Record
from colout_cli.formats.storage import DISK, Storage
from colout_cli.ops.arrays import Array, Size
from colout_cli.ops.gaps import Gaps
from colout_cli.options.reading import ReadOptions
from colout_cli.options.settings import Format
from colout_cli.runtime.workers import Workers
from colout_cli.samples.listing import Listing
from colout_cli.samples.table import Samples

OnError = Callable[[Unreadable], None]

NO_DATA = "no_data"
"""In a block's `fields`: for each image, the value that marks a pixel as missing."""


class Block(NamedTuple):
    """Images of one shape, so that one call into numpy serves them all."""

    positions: Array
    """Which rows of the table they are."""
    images: Array
    """`N×C×H×W`."""
    alpha: bool
    """Whether the last channel is alpha."""
    fields: Mapping[str, Array]
    """The values that move with the pixels, such as `masks`. Their first axis is `N` too."""

    def gaps(self) -> Gaps | None:
        """Where pixels are missing, if the images declare a no-data value."""
        values = self.fields.get(NO_DATA)
        return None if values is None else Gaps.find(self.images, values, self.alpha)

    def without_no_data(self) -> Array:
        """The images with 0 where pixels are missing, for checks of their range."""
        return gaps.zeroed(self.images) if (gaps := self.gaps()) else self.images


class StoredLabels(NamedTuple):
    """The labels that one file holds, with one id for each of its samples."""

    ids: Array
    classes: list[str]
    """The names of the ids. It is empty if the file does not name them."""
    from_words: bool = False
    """Whether the file holds words, so that its classes are only those that occur in it."""


class StoredFile(NamedTuple):
    """How one file holds its samples."""

    name: str
    samples: int
    shape: list[int] | None
    """None if the images are stored one by one."""
    dtype: str
    values: int
    """How many numbers it stores for its images, with padding."""
    tensor: str
    """The name of the part that holds the images."""


class Defect(NamedTuple):
    """Something that is wrong with an earlier output as a whole."""

    kind: Literal["unfinished", "missing"]
    where: str
    error: DataError

    @classmethod
    def missing(cls, source: Path, name: str) -> Defect:
        fix = "Run the command that made it again, which writes only what is missing."
        return cls("missing", name, DataError(f"{source / name} is missing.", fix))


class Contents(NamedTuple):
    """What a reader finds in a source's files. What their names mean is left to the layout."""

    samples: Samples
    stored_labels: Sequence[StoredLabels] | None = None
    """One entry for each file. None means that the files leave the labels to folders and tables."""
    takes_labels_option: bool = False
    """Whether the reader has used the file of `--labels` itself, so that it is not a table."""
    takes_label_column: bool = False
    """Whether `--label-column` has named a part of the files, so that it needs no table."""
    record: Record | None = None
    """What an earlier run says of the source as a whole."""
    records: Mapping[str, Record] = {}
    """What earlier runs say of its parts, by a file's name or a folder's with a final slash."""
    stamps: bytes = b""
    """The sizes and times of the files, for the fingerprint."""
    file_bytes: int = 0
    tensor_files: Sequence[Path] = ()
    """The files whose checksums and structure `inspect` reports."""
    unread_files: Sequence[str] = ()
    """Files of the reader's own kind that do not belong to the source."""
    masks_of_other_splits: Sequence[str] = ()
    """Their paths. `--split` leaves them out, but the splits must agree on their values."""
    unreadable: Sequence[Unreadable] = ()
    defects: Sequence[Defect] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Reader(ABC):
    """It knows one kind of file. It travels to workers with each task, so it holds no data."""

    storage: Storage = DISK

    kind: ClassVar[str]
    """What `inspect` calls such a source."""
    output_kinds: ClassVar[tuple[OutputKind, ...]] = ()
    """Which of colout's own outputs it reads."""
    default_format: ClassVar[Format | None] = None
    """What `augment` writes. With None, each image keeps its format where it can."""
    samples_per_task: ClassVar[int] = 1024
    marks_alpha: ClassVar[bool] = True
    """Whether its files say which channel is alpha."""
    takes_mask_files: ClassVar[bool] = True
    """Whether a sample's mask can be an image file of its own."""
    has_splits_in_names: ClassVar[bool] = False
    """Whether a file's name can tell its split, as in `x_train.npy`."""
    scales_with_threads: ClassVar[bool] = False
    """Whether reading spends so little time in Python that many threads can share it."""

    @classmethod
    @abstractmethod
    def is_data_file(cls, name: str) -> bool:
        """Whether a file that lies in a folder under this name is one of this reader's."""

    @classmethod
    def claims(cls, name: str, start: bytes) -> bool:
        """Whether it reads a file that is given as the source, and has these first bytes."""
        return cls.is_data_file(name)

    @classmethod
    def storage_at(cls, path: Path) -> Storage:
        """For a file that it claims. A reader of archives returns one in which it is a folder."""
        return DISK

    @abstractmethod
    def find_samples(
        self, listing: Listing, names: list[str], options: ReadOptions, workers: Workers
    ) -> Contents:
        """The samples in the data files `names`. Their sizes and types can be left to `probe`."""

    def probe(
        self, listing: Listing, contents: Contents, options: ReadOptions, workers: Workers
    ) -> Contents:
        """Complete the table, once the layout has said which files are samples and which masks.

        A sample whose location is None has already been found unusable.
        """
        return contents

    @abstractmethod
    def read(self, samples: Samples, on_error: OnError, verify: bool) -> Iterator[Block]:
        """The pixels of the samples, in any order. With `verify`, checksums must be right."""

    def file_names(self, samples: Samples) -> list[str]:
        """For each sample, the path of its file in the source. By default, that is its key."""
        return list(samples.keys.tolist())

    @abstractmethod
    def paths(self, samples: Samples) -> list[str]:
        """The path of every file that `read` would open for these samples."""

    def makes_a_class(self, path: Path, options: ReadOptions) -> bool:
        """Whether a data file in another split would get the label of the folder that it is in."""
        return True

    def class_names_in(self, path: Path, options: ReadOptions) -> list[str]:
        """The classes that another data file stores, so that the splits can agree on ids."""
        return []

    def original_bytes(self, samples: Samples, at: int) -> bytes | None:
        """A sample's encoded image, if every program reads it as we do, so it can be copied."""
        return None

    def known_mask_classes(self) -> Collection[int]:
        """Ids that it has given to classes itself, so that padding must not use them."""
        return ()

    def decoding_choices(self) -> str:
        """What it has inferred from other files, and what changes the values that it reads."""
        return ""

    def stored_padding(self, samples: Samples, at: int) -> tuple[Size, Size] | None:
        """If a sample lies in a padded batch: the batch's size, and the sample's top and left."""
        return None

    def stored_files(self, samples: Samples) -> list[StoredFile]:
        """A description of each file, where one file holds many samples."""
        return []

    def comparable(self, images: Array) -> Array:
        """The images in a memory order that makes equal pixels equal bytes."""
        return images
