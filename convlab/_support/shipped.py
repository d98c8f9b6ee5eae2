"""Where the notebooks that ship with convlab are."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def notebooks_folder() -> Path:
    """Inside the package once it is installed, and beside it in a checkout."""
    installed = PACKAGE / "notebooks"
    return installed if installed.is_dir() else PACKAGE.parent / "notebooks"
