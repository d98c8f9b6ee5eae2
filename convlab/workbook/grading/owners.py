"""Tell whose each file is: from the name that a learning platform gave it, or else from its path.

docs/marking.md has an example of each layout, and says what it rests on.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from os.path import commonprefix
from pathlib import PurePosixPath

import yaml

from convlab._support import ConvLabError
from convlab.workbook.grading import download
from convlab.workbook.grading.download import Received, Student, is_archive

# Each matches from the start of a file's or folder's name. What follows is the student's own path.
LAYOUTS = {
    "Moodle": r"(?P<name>[^/]*?)(?:_(?P<id>\d+))?_assignsubmission_[a-z0-9]+(?:_?/|_|$)",
    "Blackboard": r"(?P<id>[^/]+?)_attempt_(?P<attempt>\d{4}(?:-\d\d){5})(?:_|/|(?=\.txt$))",
    "Brightspace": r"(?P<id>\d+)-\d+ - (?P<name>[^/]+?) - "
    r"(?P<attempt>(?:(?! - )[^/])*?\d{4}[^/]*?)(?:/| - )",
    "Gradescope": r"(?P<id>submission_\d+)/",
    "Sakai": r"(?P<name>[^/]+?) ?\((?P<id>[^/()]+)\)/",
    "ILIAS": r"(?:Abgaben|Submissions)/(?:Team \d+/)?(?P<name>[^/_]+_[^/]+)_[^/_]+_(?P<id>\d+)/",
    "nbgrader": r"submitted/(?P<id>[^/]+)/[^/]+/",
    "nbgrader exchange": r"(?P<id>[^/+]+)\+[^/+]+\+(?P<attempt>\d{4}-\d\d-\d\d[^/+]*)[^/]*/",
    "GitHub Classroom": r"(?P<title>[^/]+)-submissions/(?P=title)-(?P<id>[^/]+)/",
    "Canvas": r"(?!gradebook_)(?:(?P<name>[^/]*?)_)??(?P<late>(?i:late)_)?"
    r"(?P<id>anon_[A-Za-z0-9]{5}|[1-9]\d*)_(?:[1-9]\d*_|(?=(?:text|link)\.html$))",
}
BRIGHTSPACE_TIMES = ("%b %d %Y %I%M %p", "%d %B %Y %I%M %p", "%d %b %Y %H%M", "%d %B %Y %H%M")
NOBODYS_FOLDERS = ("convlab-workbook", "notebooks", "submissions", "submitted")
# What a student may send in place of a notebook. A stray table or text file is nobody's work.
WORK = re.compile(r"(?i)\.(ipynb(\.\w+)?|py|pdf|html?|docx?|odt|rtf|zip|rar|7z|tar(\.\w+)?|tgz)$")
COPY = r"(?:-Copy\d+| ?\(\d+\)|(?: -)? copy(?: \d+)?)*$"  # as Jupyter, browsers and desktops add

Files = Sequence[Received]
Matches = dict[Received, re.Match[str]]


def find_owners(files: Files, top: str, titles: list[str]) -> None:
    """`top` is the download's own name. `titles` are the chapters', and no part of a student's."""
    depths: dict[Received, int] = {}
    for platform, pattern in LAYOUTS.items():
        # Only a layout of several levels can begin with the download's own name.
        start = f"{top}/" if platform in ("ILIAS", "nbgrader", "GitHub Classroom") else ""
        layout = re.compile(rf"(?:^|(?<=/))(?:{pattern})")
        searches = ((e, layout.search(f"{start}{e.path}{'/' * e.is_folder}")) for e in files)
        found = _confirmed(platform, {file: match for file, match in searches if match}, files)
        listed = LISTS[platform](found, files) if platform in LISTS else None
        for file, match in found.items():
            # The outermost name is the platform's. Any further in, the student chose.
            depth = match.string.count("/", len(start), match.end() - 1)
            students = [_named(platform, match)] if listed is None else listed(match)
            if students and depth < depths.get(file, depth + 1):
                depths[file], fields = depth, match.groupdict()
                file.students = tuple(Student(*each, platform) for each in students)
                file.inner = PurePosixPath(match.string[match.end() :].lstrip("/"))
                file.attempt = _in_order(platform, fields.get("attempt", ""))
                file.is_late = bool(fields.get("late"))
    # A platform names all that students send, so beside its names any other is no evidence.
    notebooks = [file in depths for file in files if file.is_notebook]
    if not depths or 2 * sum(notebooks) < len(notebooks):
        plain = (file for file in files if file not in depths)
        _Paths([e for e in plain if len(e.path.parts) > 1 or not e.is_bookkeeping], titles).assign()


def _named(platform: str, match: re.Match[str]) -> tuple[str, str]:
    name = match.groupdict().get("name") or match["id"] or ""
    return name.replace("_", " ") if platform == "ILIAS" else name, match["id"] or ""


def _in_order(platform: str, attempt: str) -> str:
    if platform != "Brightspace":
        return attempt
    written = re.sub(r" (\d{3}\b)", r" 0\1", re.sub(r"[,:_.]", "", attempt))  # 117 PM is not 11:07
    for form in BRIGHTSPACE_TIMES:
        with suppress(ValueError):
            return datetime.strptime(written, form).isoformat()
    return ""  # in another language, the attempts cannot be put in order


def _confirmed(platform: str, found: Matches, files: Files) -> Matches:
    """Some layouts match by chance, so each folder of them must pass a test. The outermost wins."""
    if platform not in TESTS:
        return found
    places: dict[str, Matches] = defaultdict(dict)
    for file, first in found.items():
        for match in first.re.finditer(first.string):
            places[match.string[: match.start()]][file] = match
    passed = (at for at in sorted(places, reverse=True) if TESTS[platform](at, places[at], files))
    return {file: match for place in passed for file, match in places[place].items()}


def _is_canvas(place: str, named: Matches, files: Files) -> bool:
    """Many a name has two numbers in it, such as cs_101_2024_fall/ or ada/hw_1_2_final.ipynb."""
    uploads = {m.string[len(place) :].partition("/")[0]: m for m in named.values()}
    loose = [file for file in named if file.path.name in uploads and not file.is_folder]
    if not loose and not any(map(is_archive, uploads)):
        return False  # Canvas hands out files, not folders
    is_class = all(len({m[key] or m["id"] for m in uploads.values()}) > 1 for key in ("name", "id"))
    # It gives each upload a number of its own. And hw_1_71_ada and hw_1_72_bob are not both "hw".
    numbers = [named[file][0] for file in loose if file.is_notebook]
    copies = [(m["name"], m["id"], e.chapter) for e, m in named.items() if e.chapter]
    if any(len(each) > len(set(each)) for each in (numbers, [] if is_class else copies)):
        return False
    # One student alone proves little, and least of all inside what may be a student's folder.
    others = [file for file in files if file.is_notebook and file not in named]
    is_whole = all(str(file.path).startswith(place) for file in files if file.is_notebook)
    is_alone = bool(loose) and is_whole and len(others) <= 1
    return is_class or is_alone or PurePosixPath(place).name.startswith("submissions")


def _is_sakai(_: str, named: Matches, __: Files) -> bool:
    """Brackets alone prove nothing: "homework (2)" is no student."""
    signs = re.compile(r"Submission attachment|timestamp\.txt$|[^/]*_submissionText\.html$")
    return any(signs.match(match.string, match.end()) for match in named.values())


def _is_nbgrader(_: str, named: Matches, __: Files) -> bool:
    """submitted/group/student/ looks the same, but has no timestamps and repeats no name."""
    students = {match["id"] for match in named.values()}
    assignments = Counter(folder.split("/")[2] for folder in {m[0] for m in named.values()})
    is_stamped = any(m.string[m.end() :] == "timestamp.txt" for m in named.values())
    return is_stamped or (len(students) > 1 and len(students) in assignments.values())


Listed = Callable[[re.Match[str]], list[tuple[str, str]]]  # gives names and ids


def _blackboard(found: Matches, _: Files) -> Listed:
    """A name runs "title_username", and both may hold underscores. A receipt tells them apart."""
    title = commonprefix([match["id"].split("_")[:-1] for match in found.values()])
    students: dict[str, tuple[str, str]] = {}
    for file, match in found.items():
        username = "_".join(match["id"].split("_")[len(title) :])
        students.setdefault(match["id"], (username, username))
        if match.string[match.end() :] == ".txt":
            named = re.match(r"[^:\n]+: *(.+) \((.+)\)", _text(file))
            if named and match["id"].endswith(f"_{named[2]}"):
                students[match["id"]] = named[1], named[2]
    return lambda match: [students[match["id"]]]


def _gradescope(_: Matches, files: Files) -> Listed:
    """Folders are only numbered. A list beside them has the names, several for a group."""
    students = {}
    for file in (file for file in files if file.path.name == download.GRADESCOPE_LIST):
        try:  # The plainest loader keeps an id such as 0071 as text, and ignores Ruby's tags.
            for folder, entry in yaml.load(file.read(), yaml.BaseLoader).items():
                students[f"{file.path.parent / folder}/"] = [
                    (str(each[":name"]), str(each.get(":sid") or each.get(":email") or folder))
                    for each in entry.get(":submitters", ())
                ]
        except (ConvLabError, yaml.YAMLError, AttributeError, LookupError, TypeError) as error:
            file.note = f"the students' names cannot be read from it ({error!r:.100})"
    return lambda match: students.get(match.string[: match.end()], [])


TESTS = {"Canvas": _is_canvas, "Sakai": _is_sakai, "nbgrader": _is_nbgrader}
LISTS = {"Blackboard": _blackboard, "Gradescope": _gradescope}


def _text(file: Received) -> str:
    with suppress(ConvLabError):
        return file.read().decode(errors="replace")
    return ""


class _Paths:
    """Where no platform named a file, its folder tells whose it is, or else its own name."""

    def __init__(self, files: Files, titles: list[str]) -> None:
        self.files, self.notebooks = files, [file for file in files if file.chapter is not None]
        self.title = "|".join(map(re.escape, sorted(titles, key=len, reverse=True)))
        self.children: dict[PurePosixPath, set[str]] = defaultdict(set)
        for path in (path for file in files for path in (file.path, *file.path.parents[:-1])):
            self.children[path.parent].add(path.name)
        self.shared = self._shared_folders()
        self.names = self._notebooks_names()
        self.below: dict[PurePosixPath, set[str]] = defaultdict(set)  # who has a chapter there
        for file, name in self.names.items():
            for folder in file.path.parents:
                self.below[folder].add(name)
        self.students = set(self.names.values()) - {""}

    def assign(self) -> None:
        for notebook in self.notebooks:
            if notebook.path.parent in self.shared | {PurePosixPath()}:
                self._share(notebook, "\n".join(notebook.code or ()))
        for file in self.files:
            names = sorted({self.names[each] for each in file.users}) or [self._owner(file)]
            file.students = tuple(Student(name) for name in names if name)

    def _share(self, notebook: Received, code: str) -> None:
        """In a shared folder, a file goes with the code that names it, unless it is another's."""
        others = self.students - {self.names[notebook]}
        for file in self.files:
            if file.path.parent == notebook.path.parent and file.is_companion:
                name, module = map(re.escape, (file.path.name, file.path.name.removesuffix(".py")))
                is_named = re.search(rf"{name}|\b(from|import) +{module}\b", code)
                if is_named and notebook not in file.users and not self._bears(file.path, others):
                    file.users.append(notebook)
                    self._share(notebook, _text(file) if file.path.suffix == ".py" else "")

    def _bears(self, path: PurePosixPath, students: set[str]) -> bool:
        name = "/".join(filter(None, (self._folder_name(path.parent), path.name)))
        return any(re.match(rf"{re.escape(each)}[ _.-]", name) for each in students)

    def _owner(self, file: Received) -> str:
        """The student's name, or nothing if it cannot be told."""
        if file in self.names:
            return self.names[file]
        folders = [file.path] * file.is_folder + list(file.path.parents)
        for folder in folders:
            if folder not in self.shared and self._folder_name(folder) in self.students:
                return self._folder_name(folder)
        # The nearest folder that has anyone's chapter in it, and the way from there to the file.
        nearest = next((folder for folder in folders if self.below[folder]), folders[-1])
        place = self._folder_name(nearest)
        for folder in reversed(folders[: folders.index(nearest)]):
            if self._folder_name(folder) != place:
                return self._folder_name(folder)
        if place and len(self.below[nearest]) == 1:
            return next(iter(self.below[nearest]))
        if file.is_folder or not WORK.search(file.path.name):
            return ""
        own = self._without_title(WORK.sub("", file.path.name))
        name = "/".join(filter(None, (place, own))) if own else ""
        # ada_notes.pdf may be Ada's, or Ada Notes's.
        return name if name in self.students or not self._bears(file.path, self.students) else ""

    def _shared_folders(self) -> set[PurePosixPath]:
        """Those that hold one chapter twice, and a lone one whose files bear several names."""
        counts = Counter((file.path.parent, file.chapter) for file in self.notebooks)
        folders = {folder for folder, _ in counts}
        named = (re.match(rf"(?i)(.+?)(?:{self.title})", e.path.name) for e in self.notebooks)
        if len(folders) == 1 and len({match[1].strip(" _.-") for match in named if match}) > 1:
            return folders
        return {folder for (folder, _), count in counts.items() if count > 1}

    def _notebooks_names(self) -> dict[Received, str]:
        """Two notebooks of one chapter never share a name, so no mark can hide another."""
        names = {file: self._name(file.path, ignored=COPY) for file in self.notebooks}
        zipped = {file for file in names if any(map(is_archive, file.path.parent.parts))}
        for longer in (lambda path: self._name(path, ignored="$"), str):
            keys = {file: (name, file.chapter) for file, name in names.items()}
            loose = {(keys[file], file.code) for file in names.keys() - zipped}
            # A zip file that lies beside its own unpacked files adds no second copy.
            unpacked = {file for file in zipped if (keys[file], file.code) in loose}
            uses = Counter(keys[file] for file in names.keys() - unpacked)
            names |= {e: longer(e.path) for e in names if names[e] and uses[keys[e]] > 1}
        return names

    def _name(self, path: PurePosixPath, ignored: str) -> str:
        """The file's folder and, if that may be several students', what was added to its name."""
        folder = self._folder_name(path.parent)
        if folder and path.parent not in self.shared:
            return folder
        own = self._without_title(download.NOTEBOOK_SUFFIX.sub("", path.name), ignored)
        return "/".join(filter(None, (folder, own)))

    def _without_title(self, stem: str, ignored: str = COPY) -> str:
        return re.sub(rf"(?i)[ _.-]*(?:{self.title})(?:{ignored})?", "", stem).strip(" _.-")

    def _folder_name(self, folder: PurePosixPath) -> str:
        parts: list[str] = []
        for path in reversed([folder, *folder.parents][:-1]):
            # Zipping a folder puts that folder at the top of the archive.
            is_wrapper = is_archive(path.parent.name) and len(self.children[path.parent]) == 1
            part = self._without_title(path.stem) if is_archive(path.name) else path.name
            if part and part.lower() not in NOBODYS_FOLDERS and not (is_wrapper and parts):
                parts.append(part)
        return "/".join(parts)
