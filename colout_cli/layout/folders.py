"""The folders of a source as a tree, for the rules that compare a folder with its siblings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence


class Folder:
    """A folder that has data files somewhere below it."""

    def __init__(self, name: str, path: str = "") -> None:
        self.name = name
        self.path = path
        """It counts from the source, and ends with a slash."""
        self.files: list[str] = []
        """The names of the files that lie directly in it."""
        self._children: list[Folder] = []

    @classmethod
    def tree_of(cls, name: str, files: Iterable[str]) -> Folder:
        """The folder `name` that holds the `files`, which are given by their paths in it."""
        by_folder = defaultdict(list)
        for file in files:
            cut = file.rfind("/") + 1
            by_folder[file[:cut]].append(file[cut:])
        folders = {"": cls(name)}
        for path, names in by_folder.items():
            folder = folders[""]
            for part in path.split("/")[:-1]:
                if (inner := f"{folder.path}{part}/") not in folders:
                    folders[inner] = cls(part, inner)
                    folder._children.append(folders[inner])
                folder = folders[inner]
            folder.files = names
        return folders[""]

    @property
    def children(self) -> Sequence[Folder]:
        return self._children

    def with_descendants(self) -> Iterator[Folder]:
        pending = [self]
        while pending:
            yield (folder := pending.pop())
            pending += reversed(folder.children)

    def own_paths(self) -> list[str]:
        return [self.path + name for name in self.files]

    def all_paths(self) -> list[str]:
        """The path of every file in it or below it."""
        return [each.path + name for each in self.with_descendants() for name in each.files]


def names_of(folders: Iterable[Folder]) -> list[str]:
    return [folder.name for folder in folders]
