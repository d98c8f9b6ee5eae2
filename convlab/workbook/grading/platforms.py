"""Read whose a file is from the name that a learning platform gave it.

docs/marking.md has an example of each layout, and says what it rests on.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from os.path import commonprefix
from pathlib import PurePosixPath

import yaml

from convlab._support.errors import ConvLabError
from convlab.workbook.grading.download import GRADESCOPE_LIST, Received, is_archive


@dataclass(frozen=True)
class Student:
    """Two are one only if all three fields agree, so namesakes keep their own rows."""

    name: str
    id: str = ""
    platform: str = ""


@dataclass(frozen=True)
class Origin:
    students: tuple[Student, ...]  # several for group work, and none if that cannot be told
    inner: PurePosixPath = field(default_factory=PurePosixPath)  # as the student named it
    attempt: str = ""  # sorts by time
    is_late: bool = False


# Each matches from the start of a file's or folder's name. What follows is the student's own path.
LAYOUTS = {
    "Moodle": r"(?P<name>[^/]*)_(?P<id>\d+)_assignsubmission_[a-z0-9]+(?:_?/|_|$)",
    "Blackboard": r"(?P<id>[^/]+?)_attempt_(?P<attempt>\d{4}(?:-\d\d){5})(?:_|/|(?=\.txt$))",
    "Brightspace": r"(?P<id>\d+)-\d+ - (?P<name>[^/]+?) - "
    r"(?P<attempt>(?:(?! - )[^/])*?\d{4}[^/]*?)(?:/| - )",
    "Gradescope": r"(?P<id>submission_\d+)/",
    "Sakai": r"(?P<name>[^/]+?) ?\((?P<id>[^/()]+)\)/",
    "ILIAS": r"(?:Abgaben|Submissions)/(?:Team \d+/)?(?P<name>[^/_]+_[^/]+)_[^/_]+_(?P<id>\d+)/",
    "nbgrader": r"submitted/(?P<id>[^/]+)/[^/]+/",
    "nbgrader exchange": r"(?P<id>[^/+]+)\+[^/+]+\+(?P<attempt>\d{4}-\d\d-\d\d[^/+]*)[^/]*/",
    "GitHub Classroom": r"(?P<title>[^/]+)-submissions/(?P=title)-(?P<id>[^/]+)/",
    "Canvas": r"(?!gradebook_)(?:(?P<name>[^/]*?)_)??(?P<late>(?i:late)_)?(?P<id>[1-9]\d*)_"
    r"(?:(?P<upload>[1-9]\d*)_|(?=(?:text|link)\.html$))",
}
# What platforms add to a download, outside any student's folder.
BOOKKEEPING = re.compile(rf"index\.html|grades\.(csv|xlsx?)|{re.escape(GRADESCOPE_LIST)}")
BRIGHTSPACE_TIMES = ("%b %d %Y %I%M %p", "%d %B %Y %I%M %p", "%d %b %Y %H%M", "%d %B %Y %H%M")

Matches = dict[Received, re.Match[str]]


def origins(files: Sequence[Received], top: str) -> dict[Received, Origin]:
    """The files that a platform named. `top` is the name of the download itself."""
    matches: dict[Received, tuple[int, Origin]] = {}
    for platform, pattern in LAYOUTS.items():
        # Only a layout of several levels can begin with the download's own name.
        start = f"{top}/" if platform in ("ILIAS", "nbgrader", "GitHub Classroom") else ""
        layout = re.compile(rf"(?:^|(?<=/))(?:{pattern})")
        found = {
            file: match
            for file in files
            if (match := layout.search(f"{start}{file.path}{'/' * file.is_folder}"))
        }
        for file, origin in READERS.get(platform, _as_named)(found, files, platform):
            # The outermost name is the platform's. Any further in, the student chose.
            depth = found[file].string.count("/", len(start), found[file].end() - 1)
            if file not in matches or depth < matches[file][0]:
                matches[file] = depth, origin
    return {file: origin for file, (_, origin) in matches.items()}


def _origin(match: re.Match[str], platform: str) -> Origin:
    fields = match.groupdict()
    student = Student(fields.get("name") or fields["id"], fields["id"], platform)
    inner = PurePosixPath(match.string[match.end() :].lstrip("/"))
    return Origin((student,), inner, fields.get("attempt") or "", bool(fields.get("late")))


Origins = Iterator[tuple[Received, Origin]]


def _as_named(found: Matches, _: Sequence[Received], platform: str) -> Origins:
    return ((file, _origin(match, platform)) for file, match in found.items())


def _by_place(found: Matches) -> dict[str, Matches]:
    """Every match at any depth, by the folder that it is in. Outer folders come first."""
    places: dict[str, Matches] = defaultdict(dict)
    for file, first in found.items():
        for match in first.re.finditer(first.string):
            places[match.string[: match.start()]][file] = match
    return dict(sorted(places.items()))


def _canvas(found: Matches, files: Sequence[Received], platform: str) -> Origins:
    """Many a name has two numbers in it, such as cs_101_2024_fall/ or ada/hw_1_2_final.ipynb."""
    for place, named in _by_place(found).items():
        if _is_canvas(place, named, files):
            yield from _as_named(named, files, platform)


def _is_canvas(place: str, named: Matches, files: Sequence[Received]) -> bool:
    uploads = {m.string[len(place) :].partition("/")[0]: m for m in named.values()}
    loose = [file for file in named if file.path.name in uploads and not file.is_folder]
    if not loose and not any(map(is_archive, uploads)):
        return False  # Canvas hands out files, not folders
    numbers = [named[file][0] for file in loose if file.is_notebook]
    if len(numbers) > len(set(numbers)):
        return False  # and it gives each upload a number of its own
    if len({(match["name"] or match["id"]) for match in uploads.values()}) > 1:
        return True
    # One student alone proves little, and least of all inside what may be a student's folder.
    others = [file for file in files if file.is_notebook and file not in named]
    is_whole = all(str(file.path).startswith(place) for file in files if file.is_notebook)
    is_alone = bool(loose) and is_whole and len(others) <= 1
    return is_alone or PurePosixPath(place).name.startswith("submissions")


def _blackboard(found: Matches, files: Sequence[Received], platform: str) -> Origins:
    """A name runs "title_username", and both may hold underscores. A receipt tells them apart."""
    students = {}
    for file, match in found.items():
        if match.string[match.end() :] == ".txt":
            with suppress(ConvLabError):
                first_line = file.read().decode(errors="replace").partition("\n")[0]
                named = re.match(r"[^:]+: *(.+) \((.+)\)", first_line)
                if named and match["id"].endswith(f"_{named[2]}"):
                    students[match["id"]] = Student(named[1], named[2], platform)
    title = commonprefix([match["id"].split("_")[:-1] for match in found.values()])
    for file, match in found.items():
        username = "_".join(match["id"].split("_")[len(title) :])
        student = students.get(match["id"], Student(username, username, platform))
        yield file, replace(_origin(match, platform), students=(student,))


def _brightspace(found: Matches, files: Sequence[Received], platform: str) -> Origins:
    for file, origin in _as_named(found, files, platform):
        written = re.sub(r"[,:_.]", "", origin.attempt)
        written = re.sub(r" (\d{3}\b)", r" 0\1", written)  # or 117 PM could be 11:07
        attempt = ""  # in another language, the attempts cannot be put in order
        for form in BRIGHTSPACE_TIMES:
            with suppress(ValueError):
                attempt = datetime.strptime(written, form).isoformat()
        yield file, replace(origin, attempt=attempt)


def _gradescope(found: Matches, files: Sequence[Received], platform: str) -> Origins:
    """Folders are only numbered. A list beside them has the names, several for a group."""
    submitters = {}
    for file in files:
        if file.path.name == GRADESCOPE_LIST:
            # The plainest loader keeps an id such as 0071 as text, and ignores Ruby's tags.
            with suppress(ConvLabError, yaml.YAMLError, AttributeError, LookupError, TypeError):
                for folder, entry in yaml.load(file.read(), yaml.CBaseLoader).items():
                    submitters[str(file.path.with_name(folder))] = tuple(
                        Student(str(each[":name"]), _first_id(each) or folder, platform)
                        for each in entry.get(":submitters", ())
                    )
    for file, match in found.items():
        if students := submitters.get(match.string[: match.end() - 1]):
            yield file, replace(_origin(match, platform), students=students)


def _first_id(submitter: dict[str, str]) -> str:
    return str(submitter.get(":sid") or submitter.get(":email") or "")


def _sakai(found: Matches, files: Sequence[Received], platform: str) -> Origins:
    """Brackets alone prove nothing: "homework (2)" is no student."""
    signs = re.compile(r"Submission attachment|timestamp\.txt$|[^/]*_submissionText\.html$")
    for named in _by_place(found).values():
        if any(signs.match(match.string, match.end()) for match in named.values()):
            yield from _as_named(named, files, platform)


def _ilias(found: Matches, files: Sequence[Received], platform: str) -> Origins:
    for file, match in found.items():
        student = Student(match["name"].replace("_", " "), match["id"], platform)
        yield file, replace(_origin(match, platform), students=(student,))


def _nbgrader(found: Matches, files: Sequence[Received], platform: str) -> Origins:
    """submitted/group/student/ looks the same, but has no timestamps and repeats no name."""
    students = {match["id"] for match in found.values()}
    folders = {match[0] for match in found.values()}
    is_stamped = any(m.string[m.end() :] == "timestamp.txt" for m in found.values())
    assignments = [folder.split("/")[2] for folder in folders]
    is_repeated = len(students) > 1 and len(students) in map(assignments.count, set(assignments))
    return _as_named(found if is_stamped or is_repeated else {}, files, platform)


READERS: dict[str, Callable[[Matches, Sequence[Received], str], Origins]] = {
    "Canvas": _canvas,
    "Blackboard": _blackboard,
    "Brightspace": _brightspace,
    "Gradescope": _gradescope,
    "Sakai": _sakai,
    "ILIAS": _ilias,
    "nbgrader": _nbgrader,
}
