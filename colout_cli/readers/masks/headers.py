"""What the headers of masks say, gathered over a source so that all its masks are read alike."""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto

from colout_cli.errors import Unreadable, counted, some
from colout_cli.formats.images import Header
from colout_cli.readers.masks.values import check_compression, needs_a_look


class Fit(Enum):
    """How a mask without an orientation of its own fits a photo that EXIF turns."""

    AS_STORED = auto()
    UPRIGHT = auto()
    EITHER_WAY = auto()


@dataclass
class MaskHeaders:
    """Samples are named by their position in the source."""

    palettes: set[bytes] = field(default_factory=set)
    with_palette: list[int] = field(default_factory=list)
    one_bit: list[int] = field(default_factory=list)
    plain: list[int] = field(default_factory=list)
    """Those that store neither palette indices nor single bits."""
    doubtful: list[int] = field(default_factory=list)
    """Only their pixels can tell whether they hold class ids."""
    lossy: list[int] = field(default_factory=list)
    wide: list[int] = field(default_factory=list)
    of_turned_photos: dict[Fit, dict[int, int]] = field(default_factory=lambda: defaultdict(dict))
    """The orientation of each such photo."""

    def add(self, at: int, path: str, mask: Header, photo: Header) -> None:
        """Take in one mask, or raise if it cannot be the photo's."""
        check_compression(mask, path)
        may_follow = photo.is_turned and not mask.is_turned
        if may_follow and mask.size == photo.stored_size:
            fit = Fit.EITHER_WAY if mask.size == photo.size else Fit.AS_STORED
            self.of_turned_photos[fit][at] = photo.orientation
        elif mask.size != photo.size:
            cause = "its size is {}x{}, and the image's is {}x{}".format(*mask.size, *photo.size)
            raise Unreadable(path, cause, "Give the mask the size of its image.")
        elif may_follow:
            self.of_turned_photos[Fit.UPRIGHT][at] = photo.orientation
        if mask.palette:
            self.palettes.add(mask.palette)
            self.with_palette.append(at)
        if not mask.indexed:
            self.plain.append(at)
        elif mask.top_level == 1:
            self.one_bit.append(at)
        if needs_a_look(mask):
            self.doubtful.append(at)
        if mask.lossy:
            self.lossy.append(at)
        if mask.dtype != "uint8" or (mask.top_level or 0) > 255 or len(mask.palette) > 3 * 256:
            self.wide.append(at)

    def merge(self, other: MaskHeaders) -> None:
        self.palettes |= other.palettes
        for name in ("with_palette", "one_bit", "plain", "doubtful", "lossy", "wide"):
            getattr(self, name).extend(getattr(other, name))
        for fit, orientations in other.of_turned_photos.items():
            self.of_turned_photos[fit] |= orientations

    def turns(self) -> dict[int, int]:
        """The orientation that each mask takes from its photo."""
        fits = self.of_turned_photos
        return fits[Fit.AS_STORED] | (fits[Fit.EITHER_WAY] if self._all_lie_as_stored else {})

    def notes(self, keys: list[str]) -> list[str]:
        unclear = (
            "turned with it, as the other masks are"
            if self._all_lie_as_stored
            else "taken to be upright already; check with `colout preview`"
        )
        remarks = {
            "in JPEG, read as black and white (0 and 255)": self.lossy,
            "turned with the photo, as its EXIF says": [*self.of_turned_photos[Fit.AS_STORED]],
            f"whose size cannot tell whether to follow the photo's EXIF orientation, {unclear}": [
                *self.of_turned_photos[Fit.EITHER_WAY]
            ],
        }
        return [
            f"{counted(len(positions), 'mask')} {remark}: {some([keys[at] for at in positions])}"
            for remark, positions in remarks.items()
            if positions
        ]

    @property
    def _all_lie_as_stored(self) -> bool:
        """One tool draws a set's masks, so those whose size tells are evidence for the others."""
        return bool(self.of_turned_photos[Fit.AS_STORED] and not self.of_turned_photos[Fit.UPRIGHT])
