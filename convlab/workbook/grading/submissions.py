"""Find the notebooks that were handed in, and tell whose each one is and which chapter."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from convlab._support.errors import ConvLabError
from convlab._support.files import read_text
from convlab.workbook.exercises import chapters
from convlab.workbook.lab import notebooks_folder

LARGEST_NOTEBOOK = 64 * 2**20
MOST_FILES = 100_000
# Browsers and mail programs add the second suffix.
NOTEBOOK_SUFFIX = re.compile(r"\.ipynb(\.json|\.txt)?$", re.IGNORECASE)
WORKBOOK_FOLDERS = ("convlab-workbook", "notebooks")  # these are nobody's name


@dataclass(frozen=True)
class Submission:
    file: Path  # from the folder that is being marked
    chapter: int | None = None
    code: tuple[str, ...] = ()
    problem: str = ""  # why it cannot be run
    student: str = ""


class _Cell(BaseModel):
    cell_type: str
    source: str | list[str] = ""


class _Notebook(BaseModel):
    """All that marking needs. Kernel names, tags and stored outputs are left behind."""

    cells: list[_Cell]


def find_submissions(folder: Path) -> list[Submission]:
    """Every chapter and unreadable notebook, and an entry for each student who sent neither."""
    if not folder.is_dir():
        raise ConvLabError(f"{folder} is not a folder; give the one that holds the notebooks")
    files = list(_files(folder))
    notebooks = (_read(folder, file) for file in files if NOTEBOOK_SUFFIX.search(file.name))
    found = [each for each in notebooks if each.chapter or each.problem]
    if not found:
        raise ConvLabError(
            f"there is no chapter with exercises in {folder} or below it; "
            "check the path, and unpack any archives"
        )
    return _with_students(found) + _empty_handed(folder, found)


def _is_litter(name: str) -> bool:
    """Such as .ipynb_checkpoints, and the __MACOSX folder of a zip file."""
    return name.startswith((".", "__"))


def _files(folder: Path) -> Iterator[Path]:
    count = 0
    for place, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not _is_litter(name))
        count += len(names)
        if count > MOST_FILES:
            raise ConvLabError(
                f"{folder} holds over {MOST_FILES:,} files; give a folder of submissions only"
            )
        below = Path(place).relative_to(folder)
        yield from (below / name for name in sorted(names) if not _is_litter(name))


def _read(folder: Path, file: Path) -> Submission:
    try:
        cells = _Notebook.model_validate_json(read_text(folder / file, LARGEST_NOTEBOOK)).cells
    except ConvLabError as error:
        return Submission(file, _chapter_of(file), problem=str(error))
    except ValidationError as error:
        cause = error.errors()[0]["msg"]
        problem = f"this is not a readable notebook ({cause}); ask for it again"
        return Submission(file, _chapter_of(file), problem=problem)
    code = tuple("".join(cell.source) for cell in cells if cell.cell_type == "code")
    prose = "\n".join("".join(cell.source) for cell in cells if cell.cell_type == "markdown")
    return Submission(file, _chapter_of(file, "\n".join(code), prose), code)


def _chapter_of(file: Path, code: str = "", prose: str = "") -> int | None:
    """By its checks, or else its title, or else its name: students rename files freely."""
    clues = (
        re.findall(r"""\bcheck\(\s*["'](\d\d?)\.\d+["']""", code),
        re.findall(r"^# (\d\d) · ", prose, re.MULTILINE),
        [name[:2] for name in _chapter_names() if name in file.name.lower()],
    )
    for numbers in clues:
        if known := [number for number in map(int, numbers) if number in chapters()]:
            return Counter(known).most_common(1)[0][0]
    return None


def _chapter_names() -> list[str]:
    return [path.stem for path in notebooks_folder().glob("[0-9][0-9]-*.ipynb")]


def _with_students(found: list[Submission]) -> list[Submission]:
    """Two notebooks of one chapter never share a name, so no mark can hide another."""
    counts = Counter((each.file.parent, each.chapter) for each in found if each.chapter)
    shared = {Path(), *(place for (place, _), count in counts.items() if count > 1)}
    named = [replace(each, student=_name(each.file, each.file.parent in shared)) for each in found]
    uses = Counter((each.student, each.chapter) for each in named)
    return [
        replace(each, student=each.file.as_posix())
        if each.chapter and uses[each.student, each.chapter] > 1
        else each
        for each in named
    ]


def _name(file: Path, is_in_shared_folder: bool) -> str:
    """The file's folder and, if that may be several students', what was added to its name."""
    parts = [part for part in file.parent.parts if part not in WORKBOOK_FOLDERS]
    stem = NOTEBOOK_SUFFIX.sub("", file.name)
    if is_in_shared_folder or not parts:
        ours = "|".join(map(re.escape, _chapter_names()))
        parts.append(re.sub(rf"[ _.-]*({ours})", "", stem, flags=re.IGNORECASE).strip(" _.-"))
    return "/".join(filter(None, parts)) or stem


def _empty_handed(folder: Path, found: list[Submission]) -> list[Submission]:
    """A student who sent the wrong thing should get a row, and not vanish from the marks."""
    seen = {each.file.parts[0] for each in found}
    missing = []
    for path in sorted(folder.iterdir()):
        is_work = path.is_dir() or re.search(r"\.(ipynb|zip|pdf|html)\b", path.name.lower())
        if is_work and path.name not in seen and not _is_litter(path.name):
            student = path.name if path.is_dir() else _name(Path(path.stem), True)
            problem = "no chapter with exercises was found here; unpack it, or ask for the .ipynb"
            missing.append(Submission(Path(path.name), problem=problem, student=student))
    return missing
