"""Tell whose a file is where no platform named it: by its folder, or else by its own name."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from convlab.workbook.grading.download import NOTEBOOK_SUFFIX, Received, is_archive
from convlab.workbook.grading.notebooks import Contents

NOBODYS_FOLDERS = ("convlab-workbook", "notebooks", "submissions", "submitted")
# What a student may send in place of a notebook. A stray table or text file is nobody's work.
WORK = re.compile(r"(?i)\.(ipynb(\.\w+)?|py|pdf|html?|docx?|odt|rtf|zip|rar|7z|tar(\.\w+)?|tgz)$")
COPY = r"(?:-Copy\d+| ?\(\d+\)|(?: -)? copy(?: \d+)?)*$"  # as Jupyter, browsers and desktops add


class PlainNames:
    """`titles` are the chapters' file names, which are no part of a student's."""

    def __init__(
        self, files: Sequence[Received], contents: Mapping[Received, Contents], titles: list[str]
    ) -> None:
        self.title = "|".join(map(re.escape, sorted(titles, key=len, reverse=True)))
        self.children: dict[PurePosixPath, set[str]] = defaultdict(set)
        for path in (path for file in files for path in (file.path, *file.path.parents[:-1])):
            self.children[path.parent].add(path.name)
        self.chapters = {
            file: contents[file]
            for file in files
            if file in contents and contents[file].chapter is not None
        }
        self.shared = self._shared_folders()
        self.names = self._notebooks_names()
        self.below: dict[PurePosixPath, set[str]] = defaultdict(set)  # who has a chapter there
        for file, name in self.names.items():
            for folder in file.path.parents:
                self.below[folder].add(name)
        self.students = set(self.names.values()) - {""}

    def of(self, file: Received) -> str:
        """The student's name, or nothing if it cannot be told."""
        if file in self.names:
            return self.names[file]
        folders = [file.path] * file.is_folder + list(file.path.parents)
        for folder in folders:
            if folder not in self.shared and self._folder_name(folder) in self.students:
                return self._folder_name(folder)
        # The nearest folder that has anyone's chapter in it, and the way from there to the file.
        depth = next(
            (i for i, folder in enumerate(folders) if self.below[folder]), len(folders) - 1
        )
        for folder in reversed(folders[:depth]):
            if self._folder_name(folder) != self._folder_name(folders[depth]):
                return self._folder_name(folder)
        place = self._folder_name(folders[depth])
        if place and len(self.below[folders[depth]]) == 1:
            return next(iter(self.below[folders[depth]]))
        if file.is_folder or not WORK.search(file.path.name):
            return ""
        own = self._without_title(WORK.sub("", file.path.name))
        name = "/".join(filter(None, (place, own))) if own else ""
        # ada_notes.pdf may be Ada's, or Ada Notes's.
        is_doubtful = any(re.match(rf"{re.escape(each)}[ _.-]", name) for each in self.students)
        return name if name in self.students or not is_doubtful else ""

    def _shared_folders(self) -> set[PurePosixPath]:
        """Those that hold one chapter twice, and a lone one whose files bear several names."""
        counts = Counter((file.path.parent, each.chapter) for file, each in self.chapters.items())
        shared = {folder for (folder, _), count in counts.items() if count > 1}
        folders = {file.path.parent for file in self.chapters}
        starts = {
            match[1].strip(" _.-")
            for file in self.chapters
            if (match := re.match(rf"(.+?)(?:{self.title})", file.path.name, re.IGNORECASE))
        }
        return shared | folders if len(folders) == 1 and len(starts) > 1 else shared

    def _notebooks_names(self) -> dict[Received, str]:
        """Two notebooks of one chapter never share a name, so no mark can hide another."""
        names = {file: self._name(file.path, ignored=COPY) for file in self.chapters}
        for longer in (lambda path: self._name(path, ignored="$"), str):
            keys = {file: (names[file], each.chapter) for file, each in self.chapters.items()}
            loose = {(keys[f], each.code) for f, each in self.chapters.items() if not _is_zipped(f)}
            # A zip file that lies beside its own unpacked files adds no second copy.
            uses = Counter(
                keys[file]
                for file, each in self.chapters.items()
                if not (_is_zipped(file) and (keys[file], each.code) in loose)
            )
            for file in names:
                if names[file] and uses[keys[file]] > 1:
                    names[file] = longer(file.path)
        return names

    def _name(self, path: PurePosixPath, ignored: str) -> str:
        """The file's folder and, if that may be several students', what was added to its name."""
        folder = self._folder_name(path.parent)
        if folder and path.parent not in self.shared:
            return folder
        own = self._without_title(NOTEBOOK_SUFFIX.sub("", path.name), ignored)
        return "/".join(filter(None, (folder, own)))

    def _without_title(self, stem: str, ignored: str = COPY) -> str:
        pattern = rf"[ _.-]*(?:{self.title})(?:{ignored})?"
        return re.sub(pattern, "", stem, flags=re.IGNORECASE).strip(" _.-")

    def _folder_name(self, folder: PurePosixPath) -> str:
        parts: list[str] = []
        for path in reversed([folder, *folder.parents][:-1]):
            # Zipping a folder puts that folder at the top of the archive.
            is_wrapper = is_archive(path.parent.name) and len(self.children[path.parent]) == 1
            part = self._without_title(path.stem) if is_archive(path.name) else path.name
            if part and part.lower() not in NOBODYS_FOLDERS and not (is_wrapper and parts):
                parts.append(part)
        return "/".join(parts)


def _is_zipped(file: Received) -> bool:
    return any(map(is_archive, file.path.parent.parts))
