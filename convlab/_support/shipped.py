"""Where the notebooks and the manual that ship with convlab are."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def shipped(name: str) -> Path:
    """Inside the package once it is installed, and beside it in a checkout."""
    return PACKAGE / name if (PACKAGE / name).exists() else PACKAGE.parent / name


def notebooks_folder() -> Path:
    return shipped("notebooks")
