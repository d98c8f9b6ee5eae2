"""Pictures and widgets are found by their file names, so there is no list to keep up."""

from pathlib import Path


def modules_in(folder: str) -> dict[str, str]:
    """The module to import for each public file name, at any depth below `views/folder`."""
    views = Path(__file__).parent
    return {
        path.stem: ".".join([__package__, *path.relative_to(views).with_suffix("").parts])
        for path in sorted((views / folder).rglob("[!_]*.py"))
    }
