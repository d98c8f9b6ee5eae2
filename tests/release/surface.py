"""List the public names and their arguments. Run it at a release, to record what is promised:

python tests/release/surface.py > tests/release/NUMBER/surface.json
"""

import inspect
import json
from dataclasses import fields, is_dataclass

import convlab as cl

MODULES = ["", "reference", "layouts", "multi", "rewrites", "views"]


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


def surface():
    found = {}
    for prefix in MODULES:
        module = getattr(cl, prefix) if prefix else cl
        for name in module.__all__:
            thing, path = getattr(module, name), f"{prefix}.{name}".lstrip(".")
            found[path] = arguments(thing)
            for member in members(thing) if inspect.isclass(thing) else []:
                found[f"{path}.{member}"] = arguments(getattr(thing, member, None))
    return found


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in surface().items())
    print("{\n" + ",\n".join(lines) + "\n}")
