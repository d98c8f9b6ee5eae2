"""The course's machinery: exercise checks, chapter upkeep, reports and the command line."""

from convlab.workbook.checking import check
from convlab.workbook.measurements import calibrate

__all__ = ["calibrate", "check"]
