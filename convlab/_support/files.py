"""Read and write users' files, within limits.

Commands and reports replace only what convlab wrote and nobody has changed since. They call
`require_replaceable` before any work, and then `write_output`. To tell which files those are, a
hidden ledger in the folder lists the digest and name of each output.
"""

import csv
import io
import json
import os
import re
import shutil
from calendar import month_abbr, month_name
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote
from uuid import uuid4

from convlab._support.errors import ConvLabError
from convlab._support.wording import readable_bytes, some

PACKAGE = Path(__file__).parents[1]
LARGEST_TEXT = 16 * 2**20
LEDGER = ".convlab-written"
EARLIER = re.compile(r"\.earlier(-\d+)?$")  # the ending of a file that was set aside
# A spreadsheet takes a decoder's layer "dec1" for the first of December.
DATE = re.compile(rf"(?i)({'|'.join([*month_abbr[1:], *month_name[1:], 'sept'])})\W*\d[\d\W]*")


def shipped(name: str) -> Path:
    """Inside the package once it is installed, and beside it in a checkout."""
    return PACKAGE / name if (PACKAGE / name).exists() else PACKAGE.parent / name


def notebooks_folder() -> Path:
    return shipped("notebooks")


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise ConvLabError("this is not a file; give the path of one")
        if size > limit:
            raise ConvLabError(
                f"the file has {size:,} bytes, over the limit of {readable_bytes(limit)} for its "
                "kind; split it into smaller files"
            )
        return path.read_bytes()
    except OSError as error:
        raise ConvLabError(f"cannot read it: {error.strerror}; check the path") from None


def read_text(path: Path, limit: int = LARGEST_TEXT) -> str:
    content = read_bytes(path, limit)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConvLabError(
            f"line {line} is not UTF-8 text; save the file as UTF-8 (in a spreadsheet, CSV UTF-8)"
        ) from None


def require_version(what: str, version: int, newest: int) -> None:
    if version > newest:
        raise ConvLabError(
            f"this {what} has format version {version}, but this convlab reads only up to "
            f"version {newest}; upgrade convlab"
        )


def replace_file(path: str | PathLike[str], content: bytes) -> None:
    """Write beside `path` and then rename, so that a full disk leaves the old file whole.

    Everything that convlab saves comes through here. An `OSError` names `path`.
    """
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or device cannot be replaced
        Path(path).write_bytes(content)
        return
    target = Path(os.path.realpath(path))  # a link stays a link
    partial = target.with_name(f".{uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                target.open("ab").close()  # renaming would ignore that it is read-only
                shutil.copymode(target, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # some file systems admit only now that they are full
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def writing(path: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConvLabError(
            f"cannot write {path}: {error.strerror}; make room, or choose another folder"
        ) from None


def write_file(path: str | PathLike[str], content: bytes, *, make_folders: bool = True) -> None:
    """`replace_file`, with a failure as a `ConvLabError`."""
    with writing(path):
        if make_folders:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, content)


def ledger_line(path: Path, content: bytes, root: Path) -> bytes:
    name = EARLIER.sub("", path.relative_to(root).as_posix())
    return f"{sha256(content).hexdigest()} {quote(os.fsencode(name))}\n".encode()


def is_replaceable(path: Path, root: Path | None = None) -> bool:
    """Would nobody's work be lost? `root` has the ledger; by default, the file's own folder."""
    root = root or path.parent
    try:
        if not os.path.isfile(path) or not (content := path.read_bytes()):
            return not os.path.isdir(path)
        return ledger_line(path, content, root) in (root / LEDGER).read_bytes()
    except OSError:
        return False


def require_replaceable(*paths: Path, root: Path | None = None) -> None:
    if others := [path for path in paths if not is_replaceable(path, root)]:
        raise ConvLabError(
            f"{some(others)} would be lost, and convlab replaces only what it wrote and nobody has "
            "changed since; move that, or choose another place for the output"
        )
    for path in paths:
        nearest = next(each for each in (path, *path.absolute().parents) if os.path.exists(each))
        if not os.access(nearest, os.W_OK) or not (nearest == path or nearest.is_dir()):
            raise ConvLabError(f"cannot write {path} in {nearest}; choose another folder")


def spare_for(path: Path, root: Path | None = None) -> Path:
    """Where to set `path` aside: NAME.earlier, numbered if that would replace somebody's work."""
    names = (Path(f"{path}.earlier{-number or ''}") for number in count())
    return next(name for name in names if is_replaceable(name, root))


def write_output(path: Path, content: bytes, root: Path | None = None) -> None:
    """Write a file that a later run may replace. Somebody's own is kept beside it."""
    root = root or path.parent
    with writing(path):
        if not is_replaceable(path, root) and path.read_bytes() != content:
            print(f"Kept the earlier {path} as {path.replace(spare_for(path, root)).name}.")
        write_file(path, content)
        line, ledger = ledger_line(path, content, root), root / LEDGER
        if path.is_file() and not (ledger.exists() and line in ledger.read_bytes()):
            with ledger.open("ab") as file:  # appending lets reports share a folder with no lock
                file.write(line)


def ledger_of(root: Path) -> dict[str, Path]:
    """Each line of the ledger with its file, if that is still there, changed or not."""
    text = (root / LEDGER).read_text("latin-1") if (root / LEDGER).is_file() else ""
    lines = {f"{line}\n": root / unquote(line.partition(" ")[2]) for line in text.splitlines()}
    return {line: path for line, path in lines.items() if path.is_file()}


def as_csv(
    columns: Sequence[str], rows: Iterable[Mapping[str, Any]], separator: str = ","
) -> bytes:
    """A table in which a spreadsheet takes no text for a formula."""
    text = io.StringIO()
    # Quoting all text keeps it in one cell even where the spreadsheet expects another separator.
    writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)
    # Excel needs a byte-order mark to see UTF-8, and plain ASCII is better off without one.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig", "replace")


def _inert(value: Any) -> Any:
    """Put an apostrophe before text that could pass for a formula, number, date or comment."""
    if not isinstance(value, str) or not value:
        return value
    is_sizes = "x" in value and value.replace("x", "").isdecimal()
    is_word = (value[0].isalpha() or value[0] in "_/") and not DATE.fullmatch(value)
    return value if is_word or is_sizes else f"'{value}"
