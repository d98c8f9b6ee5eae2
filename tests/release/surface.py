"""The public names that the manual and the chapters show, with their arguments.

Run it at a release, to record what is promised:

    python tests/release/surface.py > tests/release/surface.json
"""

import inspect
import json
import re
from dataclasses import fields, is_dataclass
from pathlib import Path

import nbformat

import convlab as cl
from convlab import exercises

ROOT = Path(cl.__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = [cl, cl.reference, cl.layouts, cl.multi, cl.rewrites, cl.views, exercises]


def code_in(markdown):
    """Each fenced example, and each span in code font."""
    return [
        block or span for block, span in re.findall(r"```(.*?)```|`([^`\n]+)`", markdown, re.DOTALL)
    ]


def arguments(thing):
    """Each argument's name, how it is passed, and whether it may be left out."""
    try:
        found = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):
        return []
    return [[each.name, each.kind.name, each.default is not each.empty] for each in found]


def members(kind):
    names = {name for base in kind.__mro__ if "convlab" in base.__module__ for name in vars(base)}
    names |= {field.name for field in fields(kind)} if is_dataclass(kind) else set()
    return sorted(name for name in names if not name.startswith("_"))


def names_of(module):
    """A module with no `__all__` holds nothing but its public names."""
    return getattr(module, "__all__", [name for name in vars(module) if name[0] != "_"])


def surface():
    found = {}
    for module in MODULES:
        prefix = "" if module is cl else module.__name__.rpartition(".")[2] + "."
        for name in names_of(module):
            thing = getattr(module, name)
            found[prefix + name] = arguments(thing)
            for member in members(thing) if inspect.isclass(thing) else []:
                found[f"{prefix}{name}.{member}"] = arguments(getattr(thing, member, None))
    return found


def shown():
    code = [each for page in PAGES for each in code_in(page.read_text())]
    for path in ROOT.glob("notebooks/[0-9]*.ipynb"):
        for cell in nbformat.read(path, as_version=4).cells:
            code += [cell.source] if cell.cell_type == "code" else code_in(cell.source)
    text = "\n".join(code)
    words = set(re.findall(r"\w+", text))

    def is_called(name):
        """Readers are given plans, runs and verdicts. They do not construct them."""
        return not name[0].isupper() or re.search(rf"\b{name}\(", text)

    last = {path: path.rpartition(".")[2] for path in surface()}
    return {
        path: signature if is_called(last[path]) else []
        for path, signature in surface().items()
        if last[path] in words
    }


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in shown().items())
    print("{\n" + ",\n".join(lines) + "\n}")
