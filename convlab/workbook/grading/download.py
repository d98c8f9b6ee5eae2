"""List every file of a folder or a zip file, and of the zip files within them.

Archives are read into memory and never unpacked, so no name in one can reach the disk from here.
"""

import io
import os
import re
import unicodedata
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, NamedTuple

from convlab._support import ConvLabError, read_bytes, readable_bytes
from convlab.workbook.chapter_files import LARGEST_NOTEBOOK

MOST_FILES = 100_000
DEEPEST_ARCHIVE = 3  # a download, a student's zip file in it, and one more in that
LARGEST_COMPANION = 4 * 2**20
LARGEST_INNER_ARCHIVE = 256 * 2**20
MOST_UNPACKED = 4 * 2**30
# Browsers and mail programs add the second suffix.
NOTEBOOK_SUFFIX = re.compile(r"\.ipynb(\.json|\.txt)?$", re.IGNORECASE)
COMPANIONS = (".py", ".npy", ".npz", ".csv", ".json", ".yaml", ".yml", ".txt")
GRADESCOPE_LIST = "submission_metadata.yml"
# What platforms add to a download, outside any student's folder.
BOOKKEEPING = re.compile(rf"index\.html|grades\.(csv|xlsx?)|{re.escape(GRADESCOPE_LIST)}")
LITTER = re.compile(r"\.(?!\.?$).*|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini")


class Student(NamedTuple):
    """Two are one only if all three fields agree, so namesakes keep their own rows."""

    name: str
    id: str = ""
    platform: str = ""


@dataclass(eq=False)
class Received:
    """A file that was handed in, or an empty folder."""

    path: PurePosixPath  # from the top of the download; an archive counts as a folder
    source: Path | bytes = field(default=b"", repr=False)
    problem: str = ""  # why it cannot be read
    is_folder: bool = False
    # `submissions` reads these from a notebook,
    chapter: int | None = None  # None if there are no checks to mark it with
    code: tuple[str, ...] | None = None  # None if it cannot be read
    note: str = ""
    # and `owners` these from the path.
    students: tuple[Student, ...] = ()  # several for group work, and none if that cannot be told
    inner: PurePosixPath = PurePosixPath()  # as the student named it
    users: list["Received"] = field(default_factory=list)  # notebooks in a shared folder
    attempt: str = ""  # sorts by time
    is_late: bool = False

    @property
    def is_bookkeeping(self) -> bool:
        return not self.students and bool(BOOKKEEPING.fullmatch(self.path.name))

    @property
    def is_notebook(self) -> bool:
        return not self.is_folder and bool(NOTEBOOK_SUFFIX.search(self.path.name))

    @property
    def is_companion(self) -> bool:
        """A module or data, which may go along with a notebook."""
        return not (self.is_folder or self.is_notebook) and self.path.suffix.lower() in COMPANIONS

    def read(self) -> bytes:
        if self.problem:
            raise ConvLabError(self.problem)
        if isinstance(self.source, bytes):
            return self.source
        return read_bytes(self.source, _limit(self.path.name))


def is_archive(name: str) -> bool:
    return name.lower().endswith(".zip")


def _limit(name: str) -> int:
    """The most bytes that are read of such a file: none, if marking has no use for it."""
    if NOTEBOOK_SUFFIX.search(name) or name == GRADESCOPE_LIST:
        return LARGEST_NOTEBOOK
    if is_archive(name):
        return LARGEST_INNER_ARCHIVE
    return LARGEST_COMPANION if name.lower().endswith(COMPANIONS) else 0


class Download:
    """`skip` holds the lecturer's own files and folders, which may lie among the students'."""

    def __init__(self, source: Path, skip: Collection[Path] = ()) -> None:
        self.source, self.skip = source, {path.resolve() for path in skip}
        self.listed = self.unpacked = 0
        if source.is_dir():
            found = list(self._folder(source, PurePosixPath()))
        elif source.is_file() and is_archive(source.name):
            found = self._archive(source, PurePosixPath(), 1)
            if not found[0].path.parts:
                raise ConvLabError(f"{source}: {found[0].problem}")
        else:
            raise ConvLabError(
                f"{source} is not a folder or a zip file; give the one that holds the notebooks"
            )
        filled = {folder for each in found for folder in each.path.parents}
        kept = (each for each in found if not (each.is_folder and each.path in filled))
        self.files = sorted(kept, key=lambda each: each.path)

    def _folder(self, folder: Path, place: PurePosixPath) -> Iterator[Received]:
        try:
            paths = sorted(folder.iterdir())
        except OSError as error:
            yield Received(place, problem=f"cannot read it: {error.strerror}", is_folder=True)
            return
        self._count(files=len(paths))
        for path in paths:
            if LITTER.fullmatch(path.name) or Path(os.path.realpath(path)) in self.skip:
                continue
            inner = place / _composed(path.name)
            if path.is_symlink() and path.is_dir():
                yield Received(inner, problem="links to folders are not followed", is_folder=True)
            elif path.is_dir():
                yield from list(self._folder(path, inner)) or [Received(inner, is_folder=True)]
            elif path.is_file() and is_archive(path.name):
                yield from self._archive(path, inner, 1)
            else:
                yield Received(inner, path)

    def _archive(self, file: Path | IO[bytes], place: PurePosixPath, depth: int) -> list[Received]:
        try:
            archive = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError) as error:
            problem = f"this is not a readable zip file ({error}); get it again"
            return [Received(place, problem=problem)]
        with archive:
            self._count(files=len(members := archive.infolist()))
            found = [each for one in members for each in self._member(archive, one, place, depth)]
        return found or [Received(place, problem="this zip file is empty")]

    def _member(
        self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, place: PurePosixPath, depth: int
    ) -> list[Received]:
        name = _name_of(member)
        parts = PurePosixPath(name).parts
        if ".." in parts or PureWindowsPath(name).anchor:
            # As one part, it can neither leave its folder nor pass for another student's file.
            problem = "its name leads out of the zip file, so it was not read"
            return [Received(place / name.replace("/", "\\"), problem=problem)]
        if not parts or any(map(LITTER.fullmatch, parts)):
            return []
        path, limit = place / name, _limit(parts[-1])
        if name.endswith("/") or not limit:
            return [Received(path, is_folder=name.endswith("/"))]
        if member.file_size > limit:
            return [Received(path, problem=f"it is over the limit of {readable_bytes(limit)}")]
        if is_archive(name) and depth == DEEPEST_ARCHIVE:
            return [Received(path, problem=f"zip files are opened only {DEEPEST_ARCHIVE} deep")]
        # The other methods unpack without bound, whatever size the archive declares.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            return [Received(path, problem="it is packed in an unusual way; unpack it first")]
        self._count(unpacked=member.file_size)
        try:
            with archive.open(member) as file:
                content = file.read(member.file_size + 1)
        except Exception as error:  # zipfile has a kind for each sort of damage, and for passwords
            cause = "it has a password" if member.flag_bits & 1 else error
            return [Received(path, problem=f"it cannot be unpacked ({cause}); ask for it again")]
        if is_archive(name):
            return self._archive(io.BytesIO(content), path, depth + 1)
        return [Received(path, content)]

    def _count(self, files: int = 0, unpacked: int = 0) -> None:
        self.listed, self.unpacked = self.listed + files, self.unpacked + unpacked
        if self.listed > MOST_FILES:
            raise ConvLabError(
                f"{self.source} holds over {MOST_FILES:,} files; give the submissions only"
            )
        if self.unpacked > MOST_UNPACKED:
            raise ConvLabError(
                f"the zip files of {self.source} hold over {readable_bytes(MOST_UNPACKED)} of "
                "notebooks, data and zip files; unpack them first"
            )


def _name_of(member: zipfile.ZipInfo) -> str:
    name = member.filename
    if not member.flag_bits & 0x800:  # many programs write UTF-8 without setting its flag
        name = name.encode("cp437", "replace").decode(errors="replace")
    return _composed(member.filename if "\ufffd" in name else name).replace("\\", "/")


def _composed(name: str) -> str:
    """A Mac writes é as two characters, and one student must not become two."""
    return unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode())
