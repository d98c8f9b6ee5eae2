"""The values that a chapter's comments invite a reader to try."""

import ast
import re
from itertools import combinations

import numpy as np

from tests.chapters import cells_of, is_parameters, parameters_of

LITERAL = r"""\[.*?\]|\(.*?\)|".*?"|-?\d+(?:,\d{3})*(?:\.\d+)?(?:e-?\d+)?(?![\w-])"""
INVITATION = re.compile(rf"(?:\b(?:try|or|from|to) |(?<=\"), |(?:^|: )(?=\d+ to))({LITERAL})")


def values_in(comment):
    found = INVITATION.findall(comment)
    return [ast.literal_eval(re.sub(r"(?<=\d),(?=\d{3})", "", text)) for text in found]


def invited(path):
    """For each parameter that has any, the values in its comment."""
    (cell,) = filter(is_parameters, cells_of(path, "code"))
    lines = re.findall(r"^(\w+).*?  # (.*)", cell.source, re.MULTILINE)
    shipped = parameters_of(path)
    found = {  # "up to 6 numbers" is no value for a list
        name: [each for each in values_in(comment) if np.ndim(each) == np.ndim(shipped[name])]
        for name, comment in lines
    }
    return {name: values for name, values in found.items() if values}


def corners(values, every_pair):
    """Settings from each parameter's first and last value. Six cover all pairs of up to ten."""
    patterns = [[0] * len(values), [-1] * len(values)]
    if every_pair:
        # Any two of these sets overlap, and neither holds the other.
        sets = list(combinations(range(5), 3))
        patterns[1:] = [[-(run in each) for each in sets] for run in range(5)] + patterns[1:]
    settings = [{name: values[name][end] for name, end in zip(values, ends)} for ends in patterns]
    return [each for place, each in enumerate(settings) if each and each not in settings[:place]]
