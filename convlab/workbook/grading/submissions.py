"""Put together, for every file of a download, whose it is and what it holds."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from convlab._support.errors import ConvLabError
from convlab.workbook.grading.download import COMPANIONS, Received, list_download
from convlab.workbook.grading.notebooks import Contents, Course
from convlab.workbook.grading.plain_names import PlainNames
from convlab.workbook.grading.platforms import BOOKKEEPING, Origin, Student, origins

MOST_COMPANIONS = 200


@dataclass(frozen=True, eq=False)
class Submission:
    """One file that was handed in."""

    file: Received
    origin: Origin
    contents: Contents  # of a notebook; for another file, only why it cannot be read

    @property
    def is_bookkeeping(self) -> bool:
        """The platform's own, such as a list of the class."""
        return not self.origin.students and bool(BOOKKEEPING.fullmatch(self.file.path.name))

    @property
    def is_from_platform(self) -> bool:
        return any(student.platform for student in self.origin.students)


def find_submissions(source: Path, course: Course, skip: Collection[Path] = ()) -> list[Submission]:
    files = list_download(source, skip)
    contents = {file: course.read(file) for file in files if file.is_notebook}
    known = origins(files, source.resolve().name.removesuffix(".zip"))
    plain = [file for file in files if file not in known and not _is_platforms_own(file)]
    if known and 2 * len(contents.keys() & known.keys()) >= len(contents):
        plain = []  # a platform names all that students send, so any other name is no evidence
    names = PlainNames(plain, contents, course.titles)
    for file in plain:
        users = _users(file, names) if file.path.parent in names.shared | {PurePosixPath()} else []
        students = tuple(Student(name) for name in users or [names.of(file)] if name)
        known[file] = Origin(students, file.path)
    return [
        Submission(
            file,
            known.get(file, Origin((), file.path)),
            contents.get(file, Contents(note=file.problem)),
        )
        for file in files
    ]


def _is_platforms_own(file: Received) -> bool:
    return len(file.path.parts) == 1 and bool(BOOKKEEPING.fullmatch(file.path.name))


def _users(file: Received, names: PlainNames) -> list[str]:
    """In a shared folder, a module or data file goes with the students whose code names it."""
    if file.is_notebook or file.path.suffix.lower() not in COMPANIONS:
        return []
    mention = re.escape(file.path.name)
    if file.path.suffix == ".py":
        mention += rf"|\b(from|import) +{re.escape(file.path.stem)}\b"
    return sorted(
        {
            names.of(notebook)
            for notebook, contents in names.chapters.items()
            if notebook.path.parent == file.path.parent
            and re.search(mention, "\n".join(contents.code or ()))
        }
    )


def companions(notebook: Submission, found: Sequence[Submission]) -> dict[str, bytes]:
    """The modules and data that go along with a notebook, under the names that its code uses."""
    files = {}
    nearest = sorted(_companions(notebook, found), key=lambda pair: len(pair[0].parts))
    for name, each in sorted(nearest[:MOST_COMPANIONS], key=lambda pair: pair[1].origin.attempt):
        with suppress(ConvLabError):  # a notebook that needs it will say that it is missing
            files[str(name)] = each.file.read()
    if any(student.platform == "Canvas" for student in notebook.origin.students):
        # Canvas calls a second upload of helpers.py helpers-1.py.
        files = {re.sub(r"-\d+(\.\w+)$", r"\1", name): files[name] for name in files} | files
    return files


def _companions(
    notebook: Submission, found: Sequence[Submission]
) -> Iterator[tuple[PurePosixPath, Submission]]:
    students, is_plain = notebook.origin.students, not notebook.is_from_platform
    folder, place = notebook.origin.inner.parent, notebook.file.path.parts[:-1]
    for each in found:
        is_own = students and each.origin.students == students
        # Without a platform, those who share a folder share its files too.
        if not (
            is_own
            or (is_plain and each.file.path.parts[:-1] == place and not each.is_from_platform)
        ):
            continue
        path = each.origin.inner
        is_useful = path.suffix.lower() in COMPANIONS and not each.file.is_notebook
        if is_useful and not each.file.is_folder and path.is_relative_to(folder):
            name = path.relative_to(folder)
            # Nothing may stand in for convlab or, on Windows, start from a drive.
            if name.parts[0] not in ("convlab", "convlab.py") and ":" not in str(name):
                yield name, each
