"""The course's machinery: exercise checks, chapter upkeep, reports and the command line."""

from convlab.workbook.checking import check

__all__ = ["check"]
