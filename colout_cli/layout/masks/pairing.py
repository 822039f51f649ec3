"""Pairing masks with images by their names and folders."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from colout_cli.layout.splits import are_splits
from colout_cli.layout.words import (
    IMAGE_WORDS,
    MASK_WORDS,
    SPLIT_WORDS,
    composed,
    is_split,
    split_meant_by,
    words_of,
)

_ROLE_WORDS = IMAGE_WORDS | MASK_WORDS
_HEAD = re.compile(rf"(?i)(?:{'|'.join(sorted(_ROLE_WORDS))})(?:[\W_]+|(?=\d)|$)")
_IMAGE_TAIL = re.compile(rf"(?i)[\W_](?:{'|'.join(sorted(IMAGE_WORDS))})$")
_UP_TO_A_TAIL = re.compile(r"(?s).+(?:(?=[\W_])|(?<=\d)(?=[^\W\d])|(?<=[a-z])(?=[A-Z]|mask))")


class Match(NamedTuple):
    """A mask whose name fits an image."""

    image: str
    mask: str
    folder: str
    """The part of the mask's path that its image does not explain, such as `gtFine/`."""
    tail: str
    """What follows the image's name in the mask's name, such as `_mask`."""
    rival: str | None = None
    """An image in another folder that the mask fits just as well."""


def cuts(stem: str) -> Iterator[tuple[str, str]]:
    """The name in two parts, wherever a tail could start. The shortest tail comes first."""
    yield stem, ""
    end = len(stem)
    while found := _UP_TO_A_TAIL.match(stem, 0, end):
        end = found.end()
        yield stem[:end], stem[end:]


def has_ending(path: str, ending: str) -> bool:
    """Whether the file's name ends so, with or without its suffix."""
    return path.endswith(ending) or os.path.splitext(path)[0].endswith(ending)


class Images:
    """Some images, among which masks look for theirs.

    Their paths count from `start`. The name `split` says which split they all belong to, if any.
    """

    def __init__(self, paths: Iterable[str], start: str = "", split: str | None = None) -> None:
        self._by_stem: dict[str, dict[str, list[str]]] = defaultdict(dict)
        """For each name without a suffix, the images of that name in each folder."""
        for path in paths:
            folder, stem = _folder_and_stem(path)
            self._by_stem[stem].setdefault(folder, []).append(path)
        folders = {folder for each in self._by_stem.values() for folder in each}
        self._levels = {folder: _levels(folder[len(start) :]) for folder in folders}
        tops = {folder: folder[len(start) :].partition("/")[0] for folder in folders}
        if are_splits(set(tops.values()) - {""}):  # `train_frames/` goes with `train_masks/`.
            for folder, top in tops.items():
                if meaning := split_meant_by(top):
                    self._levels[folder] = (meaning, *self._levels[folder][1:])
        self._splits = {f: _split_among((*own, split)) for f, own in self._levels.items()}
        self._folders_with: dict[str, set[str]] = defaultdict(set)
        for folder, levels in self._levels.items():
            for level in levels:
                self._folders_with[level].add(folder)

    def matches(
        self, masks: Iterable[str], folder: str, ending: str | None = None, split: str | None = None
    ) -> list[Match]:
        """The masks in a `folder` that belong to an image. With `ending`, only those that end so.

        `split` is the split that the folder lies in, if any.
        """
        wanted = masks if ending is None else (mask for mask in masks if has_ending(mask, ending))
        return self.closest(self.all_matches(wanted, folder, split), folder, ending)

    def all_matches(
        self, masks: Iterable[str], folder: str, split: str | None = None
    ) -> list[Match]:
        """Also the matches of masks that fit an image less well than others do."""
        place_of = cache(lambda own: self._place(own, folder, split))
        found = []
        for mask in masks:
            own_folder, stem = _folder_and_stem(mask)
            found += self._images_of(mask, stem, place_of(own_folder))
        return found

    def _images_of(self, mask: str, stem: str, place: _Place) -> list[Match]:
        for by_folder, tail in self._namesakes(stem):
            if folders := self._fitting(by_folder, place):
                rivals = [by_folder[each][0] for each in folders[:2]] if len(folders) > 1 else ()
                return [
                    Match(image, mask, place.unexplained, tail, _other(rivals, image))
                    for each in folders
                    for image in by_folder[each]
                    if image != mask or not place.is_beside
                ]
        return []

    def _namesakes(self, stem: str) -> Iterator[tuple[Mapping[str, list[str]], str]]:
        """The images whose name could be meant, the best first, each with the mask's tail."""
        yield from self._starting(stem)
        if (rest := _without_head(stem)) != stem:
            yield from self._starting(rest)

    def _starting(self, name: str) -> Iterator[tuple[Mapping[str, list[str]], str]]:
        for start, tail in cuts(name):
            if found := self._by_stem.get(start):
                yield found, tail
        for start, tail in cuts(name):
            if found := self._by_short_stem.get(start):
                yield found, tail

    def _fitting(self, by_folder: Mapping[str, list[str]], place: _Place) -> list[str]:
        """The folders that have all the mask's levels. Those with no others come first."""
        within = by_folder if place.folders is None else place.folders
        smaller, larger = (
            (by_folder, within) if len(by_folder) <= len(within) else (within, by_folder)
        )
        found = [
            folder
            for folder in smaller
            if folder in larger and (not place.split or self._splits[folder] in (None, place.split))
        ]
        if len(found) < 2:
            return found
        return sorted([each for each in found if self._levels[each] == place.levels] or found)

    def _place(self, own: str, mask_folder: str, split: str | None) -> _Place:
        """What the path of one folder of masks says about its images."""
        name = mask_folder[:-1].rpartition("/")[2]
        inner = own[len(mask_folder) :].split("/")[:-1]
        every = _levels("/".join([name, *inner, ""]))
        known = tuple(level for level in every if level in self._folders_with)
        groups = sorted((self._folders_with[level] for level in known), key=len)
        unknown = [n for n in inner if not is_split(n) and _level(n) not in self._folders_with]
        return _Place(
            levels=known,
            folders=groups[0].intersection(*groups[1:]) if groups else None,
            split=_split_among((*every, split)),
            unexplained=mask_folder + "".join(f"{each}/" for each in unknown),
            is_beside=own in self._levels,
        )

    def closest(self, found: list[Match], folder: str, ending: str | None) -> list[Match]:
        """Where some masks are named just like their images, a mask that strays is another's."""
        groups = defaultdict(list)
        for match in found:
            groups[self._splits[match.image[: match.image.rfind("/") + 1]]].append(match)
        kept = []
        for matches in groups.values():
            folders = {match.folder for match in matches}
            if folder in folders and len(folders) > 1:
                matches = [match for match in matches if match.folder == folder]
            tails = {match.tail for match in matches}
            shortest = min(tails, key=len)
            longer = {tail for tail in tails - {shortest} if tail.endswith(shortest)}
            if shortest and not ending:  # `_fov_mask` is another kind, and `_2_mask` is not.
                longer = {t for t in longer if not any(map(str.isalpha, t[: -len(shortest)]))}
            kept += [match for match in matches if match.tail not in longer]
        return kept

    @cached_property
    def _by_short_stem(self) -> dict[str, dict[str, list[str]]]:
        """As `_by_stem`, without a word like `img`, or a head or tail that the images all share."""
        stems = defaultdict(set)
        for stem, by_folder in self._by_stem.items():
            for folder in by_folder:
                stems[self._splits[folder]].add(stem)
        shared = {split: _shared_tails(list(names)) for split, names in stems.items()}
        head = _shared_head(list(self._by_stem))
        found: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for stem, by_folder in self._by_stem.items():
            for folder, paths in by_folder.items():
                forms = {stem.removesuffix(tail) for tail in shared[self._splits[folder]]}
                forms.add(stem[len(head) :])
                for form in {*forms, _without_head(stem), _IMAGE_TAIL.sub("", stem)} - {stem}:
                    found[form].setdefault(folder, paths)
        return found


class _Place(NamedTuple):
    levels: tuple[str, ...]
    """Those of its levels that the images have too."""
    folders: set[str] | None
    """The images' folders that have all these levels. None stands for any."""
    split: str | None
    unexplained: str
    is_beside: bool


def _folder_and_stem(path: str) -> tuple[str, str]:
    cut, dot = path.rfind("/") + 1, path.rfind(".")
    stem = path[cut:dot] if dot > cut else path[cut:]
    return path[:cut], stem if stem.isascii() else composed(stem)


def _levels(folder: str) -> tuple[str, ...]:
    return tuple(filter(None, map(_level, folder.split("/")[:-1])))


def _level(name: str) -> str:
    """The same for a folder of images and for that of its masks: `train` for `train_masks`."""
    words = words_of(name)
    if _ROLE_WORDS.isdisjoint(words) and not is_split(name):
        return composed(name)
    return split_meant_by(name) or " ".join(word for word in words if word not in _ROLE_WORDS)


def _split_among(levels: Iterable[str | None]) -> str | None:
    return next((level for level in levels if level in SPLIT_WORDS), None)


def _without_head(stem: str) -> str:
    """`7` for `img_7` and for `mask_7`."""
    return stem[head.end() :] if (head := _HEAD.match(stem)) else stem


def _shared_head(stems: Sequence[str]) -> str:
    """`rgb_` for `rgb_1` and `rgb_2`."""
    head = re.match(r"[^\W\d_]+[\W_]+", stems[0]) if stems else None
    return head[0] if head and all(stem.startswith(head[0]) for stem in stems) else ""


def _shared_tails(stems: Sequence[str]) -> list[str]:
    tails = [tail for _, tail in cuts(stems[0]) if tail and all(s.endswith(tail) for s in stems)]
    # A single name shares everything with itself, so only a last word can be its tail.
    return tails if len(stems) > 1 else [t for t in tails if not any(map(str.isdigit, t[:2]))]


def _other(rivals: Sequence[str], image: str) -> str | None:
    return rivals[rivals[0] == image] if rivals else None
