"""One question for a kernel: its data, its answer and its tolerance. Start at `case.py`."""

from convlab.verifier.cases.case import Case, NoAnswer
from convlab.verifier.cases.data import CaseMaker
from convlab.verifier.cases.layers import COUNTS, NEUTRAL, Size, is_empty, terms, uses, work
from convlab.verifier.cases.promises import Precision, Promise, is_whole, peak, rms
