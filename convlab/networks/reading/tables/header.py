"""Work out what each column of a layer table means."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple

from convlab._support.errors import ConvLabError

# Our names for the columns that hold a number for each axis, or for each side of each axis.
PER_AXIS = ("field", "kernel", "stride", "dilation", "input_dilation", "input_flip", "kernel_flip")
PER_SIDE = (
    *("padding", "input_truncation", "kernel_truncation", "kernel_padding"),
    *("output_truncation", "output_padding"),
)
SIDES = ("lower", "upper")
VERSION = "convlab_table"
SCALE_SIM = (
    *("name", "field_height", "field_width", "kernel_height", "kernel_width"),
    *("in_channels", "out_channels", "stride"),
)

_OTHER_SPELLINGS = {
    "name": ["layer", "layer name", "l"],
    "batch": ["batch size"],
    "in_channels": ["channels", "input channels", "num channels", "ifmap channels", "cin"],
    "out_channels": ["num filter", "number of filters", "filters", "output channels", "cout"],
    "groups": ["num groups"],
    "dtype": ["data type", "input type"],
    "field": ["ifmap", "ifmap size", "input size"],
    "kernel": ["kernel size", "filter size"],
    "dilation": ["kernel dilation"],
    "padding": ["pad", "input padding"],
}
_OTHER_STEMS = {"field": ["ifmap", "input", "in", ""], "kernel": ["filter"], "padding": ["pad"]}
_AXIS_WORDS = {
    "height": ["height", "h", "y", "row", "rows", "vertical"],
    "width": ["width", "w", "x", "col", "cols", "column", "horizontal"],
}


def _key(heading: str) -> str:
    """A heading without its case, spacing, punctuation, bracketed remark or plural."""
    return re.sub(r"\(.*?\)|[\W_]", "", heading[:80].lower()).removesuffix("s")


def _meanings() -> dict[str, str]:
    columns = [*_OTHER_SPELLINGS, *PER_AXIS, *PER_SIDE, "output_type", VERSION, "m", "n", "k"]
    columns += [f"{setting}_{side}" for setting in PER_SIDE for side in SIDES]
    spellings = {column: [column, *_OTHER_SPELLINGS.get(column, [])] for column in columns}
    for setting in ("field", "kernel", "stride", "dilation", "padding"):
        stems = [setting, *_OTHER_STEMS.get(setting, [])]
        for axis, words in _AXIS_WORDS.items():
            spellings[f"{setting}_{axis}"] = [
                spelling
                for stem in stems
                for word in (words if stem else words[:2])  # "Row" alone may number the rows
                for spelling in (stem + word, word + stem)
            ]
    return {_key(word): column for column, words in spellings.items() for word in words}


MEANINGS = _meanings()


@lru_cache(maxsize=4096)
def meaning(heading: str) -> str | None:
    return MEANINGS.get(_key(heading))


def is_header(cells: Sequence[str]) -> bool:
    return len({meaning(cell) for cell in cells} - {None}) >= 3


class Header(NamedTuple):
    headings: Sequence[str]
    positions: dict[str, int]  # of each column that means something, by our name for it
    notes: list[str]

    @property
    def is_matmul(self) -> bool:
        return "m" in self.positions


def read_header(headings: Sequence[str]) -> Header:
    columns, notes = _without_lookalikes(headings), []
    if guessed := _scale_sim_gaps(headings, columns):
        columns[: len(SCALE_SIM)] = SCALE_SIM
        notes.append(f"Read by SCALE-Sim's order of columns: {', '.join(guessed)}.")
    if "stride" in columns[:-1] and "field_height" in columns:
        at = columns.index("stride")
        if columns[at + 1] == "stride_width" or re.fullmatch(r"stride2?", _key(headings[at + 1])):
            columns[at : at + 2] = "stride_height", "stride_width"  # as SCALE-Sim orders two
    if "name" not in columns and columns[0] is None:
        columns[0] = "name"
    positions: dict[str, int] = {}
    for position, column in enumerate(columns):
        if column in positions and column != "name":
            first = positions[column]
            raise ConvLabError(
                f"columns {first + 1} ({headings[first]}) and {position + 1} "
                f"({headings[position]}) both give {column}; remove or rename one"
            )
        if column:
            positions.setdefault(column, position)
    unused = [heading for heading, column in zip(headings, columns) if heading and not column]
    _refuse_misspelt(unused, positions)
    _require_columns(positions)
    if unused:
        notes.append(f"Columns that were not used: {', '.join(unused)}.")
    return Header(headings, positions, notes)


def _without_lookalikes(headings: Sequence[str]) -> list[str | None]:
    """Each column's meaning. Beside "Num Filter", a "Filter (KB)" or an "N" is only an extra."""
    columns = [meaning(heading) for heading in headings]
    is_vague = ["(" in heading or len(heading) == 1 for heading in headings]
    plain = {column for column, vague in zip(columns, is_vague) if not vague}
    extras = {setting for setting in ("field", "kernel") if f"{setting}_height" in columns}
    if any(column and column.startswith(("field", "kernel")) for column in columns):
        extras |= {"m", "n", "k"}
    return [
        None if column in extras or (vague and column in plain) else column
        for column, vague in zip(columns, is_vague)
    ]


def _scale_sim_gaps(headings: Sequence[str], columns: Sequence[str | None]) -> list[str]:
    """SCALE-Sim never reads its header, so slips in one go unnoticed: "IFMAP Width" twice, say.

    If the other columns stand in its order, these are the ones that only their place explains.
    """
    gaps = []
    for position, (heading, column, expected) in enumerate(zip(headings, columns, SCALE_SIM)):
        if position == 0 or column == expected:
            continue
        is_slip = column is None or columns.count(column) > 1
        if not heading or not is_slip or any(str(other).startswith(expected) for other in columns):
            return []
        gaps.append(f"{heading!r} as {expected}")
    # A last column with an unrelated heading is more likely an extra than the stride.
    has_stride = any(_key(heading).startswith("st") for heading in headings[7:8])
    return gaps if has_stride and len(gaps) <= 4 and VERSION not in columns else []


def _refuse_misspelt(unused: Sequence[str], positions: dict[str, int]) -> None:
    """An extra column changes nothing, but "Paddng" is no extra. "Type" is too short to tell."""
    for heading in (heading for heading in unused if len(_key(heading)) > len("type")):
        for near in get_close_matches(_key(heading), MEANINGS, n=1, cutoff=0.88):
            setting = re.sub("_(height|width)$", "", MEANINGS[near])
            if not any(column.startswith(setting) for column in positions):
                raise ConvLabError(
                    f"unknown column {heading!r}; did you mean {MEANINGS[near]!r}? "
                    "If not, give it a name less like that"
                )


def _require_columns(positions: dict[str, int]) -> None:
    if positions.keys() & {"m", "n", "k"}:
        needed = ["m", "n", "k"]
    else:
        needed = ["in_channels", "out_channels"]
        for setting in ("field", "kernel", "stride", "dilation", "padding"):
            halves = [f"{setting}_height", f"{setting}_width"]
            if positions.keys() & halves:
                needed += halves
            elif setting in ("field", "kernel"):
                needed.append(setting)
    if missing := [column for column in needed if column not in positions]:
        raise ConvLabError(f"the header has no column for {' or '.join(missing)}; add it")
