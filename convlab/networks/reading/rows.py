"""What each column of a layer table means, one row as a layer, and one layer as a row."""

import re
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import lru_cache, partial
from typing import Any, NamedTuple

from convlab._support import ConvLabError, flag, refusals_at, whole_number
from convlab._support.files import require_version
from convlab.conv import ConvParams, convolution, matmul, tensor_type
from convlab.networks.network import Layer

# Our names for the columns that hold a number for each axis, or for each side of each axis.
PER_AXIS = ("field", "kernel", "stride", "dilation", "input_dilation", "input_flip", "kernel_flip")
PER_SIDE = (
    *("padding", "input_truncation", "kernel_truncation", "kernel_padding"),
    *("output_truncation", "output_padding"),
)
SIDES = ("lower", "upper")
VERSION = "convlab_table"
MEASURED = ("cycles", "target", "operation", "training")  # for `calibrate`
OPTIONAL = ("batch", "groups", "stride", "dilation", "padding")
SCALE_SIM = (
    *("field_height", "field_width", "kernel_height", "kernel_width"),
    *("in_channels", "out_channels", "stride"),
)
SYNONYMS = {
    "name": ["layer", "layer name", "l"],
    "batch": ["batch size"],
    "in_channels": ["channels", "input channels", "num channels", "ifmap channels", "cin"],
    "out_channels": ["num filter", "number of filters", "filters", "output channels", "cout"],
    "dtype": ["data type", "input type"],
    "field": ["ifmap", "input size"],
    "kernel": ["kernel size", "filter size"],
    "padding": ["pad"],
}
# These may have a column for each of two axes, such as "IFMAP Height" or "stride_w".
STEMS = {"field": ["ifmap", "input", "in", ""], "kernel": ["filter"], "padding": ["pad"]}
STEMS |= {"stride": [], "dilation": []}
TABLE_VERSION = 1
NO_AXES = "none"
# Two columns go by the frameworks' word, not by the keyword of `ConvParams`.
KEYWORDS = {"dilation": "kernel_dilation", "padding": "input_padding"}
DEFAULTS = dict.fromkeys(["stride", "dilation", "input_dilation", "batch", "groups", VERSION], 1)
DEFAULTS |= dict.fromkeys(["input_flip", "kernel_flip", *PER_SIDE, "left_weights"], 0)


@lru_cache(maxsize=4096)
def _key(heading: str) -> str:
    """A heading without its case, spacing, punctuation, bracketed remark or plural."""
    return re.sub(r"\(.*?\)|[\W_]|(?<=\w)s\b", "", heading[:80].lower())


_COLUMNS = [*SYNONYMS, *OPTIONAL, *PER_AXIS, *PER_SIDE, *MEASURED, VERSION, *"mnk"]
_COLUMNS += ["output_type", "left_weights"]
_COLUMNS += [f"{setting}_{side}" for setting in PER_SIDE for side in SIDES]
MEANINGS = {_key(word): name for name in _COLUMNS for word in (name, *SYNONYMS.get(name, []))} | {
    stem + word: f"{setting}_{axis}"
    for setting, stems in STEMS.items()
    for stem in (setting, *stems)
    for axis in ("height", "width")
    for word in (axis, axis[0])
}


def is_header(cells: Sequence[str]) -> bool:
    return len(MEANINGS.keys() & map(_key, cells)) >= 3


class Header(NamedTuple):
    headings: Sequence[str]
    positions: dict[str, int]  # of each column that means something, by our name for it
    is_scale_sim: bool
    notes: list[str]


@lru_cache(maxsize=4096)
def resembles(heading: str) -> list[str]:
    """The optional columns that `heading` could be short for, long for, or a slip for."""
    key = _key(heading)
    shortened = [name for name in OPTIONAL if 0 < len(key) <= 3 and name[0] == key[0]]
    containing = [name for name in OPTIONAL if name[:5] in key]
    return shortened or containing or get_close_matches(key, OPTIONAL, cutoff=0.7)


def _meanings(headings: Sequence[str]) -> list[str | None]:
    """Beside "Num Filter", a "Filter (KB)" or an "N" is only an extra."""
    columns = [(MEANINGS.get(_key(text)), "(" in text or len(text) == 1) for text in headings]
    taken = {column for column, is_vague in columns if not is_vague}
    extras = {setting for setting in STEMS if f"{setting}_height" in taken}
    extras |= {*"mnk"} if "in_channels" in taken else set()
    return [None if it in extras or (is_vague and it in taken) else it for it, is_vague in columns]


def read_header(headings: Sequence[str]) -> Header:
    columns, notes = _meanings(headings), []
    is_scale_sim = sum(_key(heading).startswith("ifmap") for heading in headings) > 1
    # SCALE-Sim never reads its header, so its tables can have a slip, such as IFMAP Width twice.
    slips = [at for at, column in enumerate(columns[1:8], 1) if column != SCALE_SIM[at - 1]]
    if is_scale_sim and len(slips) == 1 and slips[0] < 7 and SCALE_SIM[slips[0] - 1] not in columns:
        columns[slips[0]] = column = SCALE_SIM[slips[0] - 1]
        notes.append(f"By SCALE-Sim's order of columns, {headings[slips[0]]!r} is {column}.")
    has_two_strides = sum("stride" in _key(heading) for heading in headings[7:9]) == 2
    if is_scale_sim and has_two_strides and columns[7] in ("stride", None):
        columns[7:9] = "stride_height", "stride_width"
    if "name" not in columns and columns[0] is None and not resembles(headings[0]):
        columns[0] = "name"
        notes.append(f"The first column, {headings[0]!r}, was taken for the layers' names.")
    positions: dict[str, int] = {}
    for at, name in enumerate(columns):
        if name and (first := positions.setdefault(name, at)) != at and name != "name":
            raise ConvLabError(
                f"columns {first + 1} ({headings[first]}) and {at + 1} ({headings[at]}) both give "
                f"{name}; remove or rename one"
            )
    needed = [*"mnk"] if positions.keys() & {*"mnk"} else ["in_channels", "out_channels"]
    for setting in STEMS if "m" not in needed else ():
        halves = [f"{setting}_height", f"{setting}_width"]
        needed += halves if positions.keys() & halves else [setting] * (setting not in OPTIONAL)
    if unused := [text for text, it in zip(headings, columns) if text and it in (None, *MEASURED)]:
        notes.append(f"Columns that were not used: {', '.join(unused)}.")
    if missing := " or ".join(column for column in needed if column not in positions):
        raise ConvLabError(" ".join([f"the header has no column for {missing}; add it.", *notes]))
    return Header(headings, positions, is_scale_sim or "m" in positions, notes)


class Row(NamedTuple):
    header: Header
    line: int
    cells: Sequence[str]
    separator: str

    def text(self, column: str) -> str:
        position = self.header.positions.get(column, len(self.cells))
        return self.cells[position] if position < len(self.cells) else ""

    def place(self, column: str) -> str:
        at = self.header.positions[column]
        return f"line {self.line}, column {at + 1} ({self.header.headings[at]})"

    def read(self, column: str, parse: Callable[[str], Any], default: Any = None) -> Any:
        """Parse one cell. Without a `default`, it must not be empty."""
        text = re.sub(r"(?<=\w)\s*#.*", "", self.text(column)).removeprefix("'").lower()
        if not text and default is not None:
            return default
        with refusals_at(self.place(column)):
            if not text:
                raise ConvLabError("the cell is empty; fill it in")
            return parse(text)

    def number(self, text: str, minimum: int = 0) -> int:
        """An integer, however a spreadsheet has formatted it."""
        # The decimal mark is a point in some countries, and a comma in those that avoid it as
        # their separator. So nobody can tell 1.000 from 1000.
        if re.fullmatch(r"\d{1,3}\.000" if self.separator == "," else r"\d{1,3}[.,]000", text):
            raise ConvLabError(f"{text!r} could be {text[:-4]} or {text[:-4]}000; write digits")
        digits = re.sub(r"[.,]00?$", "", text)
        if re.fullmatch(r"[1-9]\d{0,2}([,.'’\s_])\d{3}(\1\d{3})*", digits):
            digits = re.sub(r"\D", "", digits)
        if not re.fullmatch(r"[+-]?\d{1,15}|\d(\.\d{1,9})?e\+?\d\d?", digits):
            raise ConvLabError(f"must be an integer, not {text!r:.40}")
        return whole_number("", float(digits), minimum)

    def integer(self, column: str) -> int:
        default = DEFAULTS.get(column)
        return self.read(column, lambda text: self.number(text, int(column == "groups")), default)

    def per_axis(self, setting: str, rank: int | None, side: str = "") -> list[Any]:
        """One value for each axis, from "3x3", from one "3", or from height and width columns."""
        default = DEFAULTS.get(setting)
        one = partial(self.number, minimum=default or 0)

        def parse(text: str) -> list[Any]:
            if re.fullmatch(r"\d+([,*\s]+[1-9]\d*)+", text) or (default == 0 and text[-2:] == ",0"):
                sizes = "x".join(re.findall(r"\d+", text))
                raise ConvLabError(f"{text!r} could be one number or two; write {sizes}, or digits")
            entries = re.split("[x×]", text) if text != NO_AXES else []
            if text[0] + text[-1] in ("()", "[]"):
                entries = text[1:-1].rstrip(", ").split(",")
            if rank is not None and len(entries) not in (1, rank):
                raise ConvLabError(f"{len(entries)} entries for {rank} axes; give 1 or {rank}")
            if setting.endswith("flip"):
                return [flag("", re.sub(r"[.,]00?$", "", entry.strip())) for entry in entries]
            return [one(entry.strip()) for entry in entries]

        # A column for one side overrides the column for both.
        column = f"{setting}_{side}" if self.text(f"{setting}_{side}") else setting
        if f"{column}_height" in self.header.positions:
            height = self.read(f"{column}_height", one, default)
            width = self.read(f"{column}_width", one, height if column == "stride" else default)
            return [height, width]
        # SCALE-Sim has no defaults, so there a missing stride means a row that was cut short.
        is_needed = self.header.is_scale_sim and self.header.positions.get(column) == 7
        values = self.read(column, parse, None if default is None or is_needed else [default])
        return values * rank if rank is not None and len(values) == 1 else values

    @property
    def name(self) -> str:
        return self.text("name").removeprefix("'") or f"line{self.line}"

    @property
    def is_depthwise(self) -> bool:
        """SCALE-Sim repeats a convolution with DP in its name for each of its channels."""
        is_open = self.text("in_channels") and not self.text("groups")
        return bool(self.header.is_scale_sim and is_open and "DP" in self.name)

    def layer(self, batch: int | None = None) -> Layer:
        version, groups = self.integer(VERSION), self.integer("groups")
        with refusals_at(f"line {self.line}"):
            require_version("table", version, TABLE_VERSION)
        batch = self.integer("batch") if batch is None else batch
        dtype = self.read("dtype", tensor_type, "float")
        if "m" in self.header.positions:  # a matrix product has M rows for each sample
            rows, inner, columns = map(self.integer, "mkn")
            params = matmul(batch * rows, inner, columns, groups=groups, dtype=dtype)
        else:
            params = self._convolution(groups, batch=batch, input_type=dtype)
        output_type = self.read("output_type", tensor_type, params.output_type)
        params = params.replace(output_type=output_type)
        return Layer(self.name, params, left_weights=self.integer("left_weights"))

    def _convolution(self, groups: int, **given: Any) -> ConvParams:
        given["field"] = self.per_axis("field", None)
        rank = len(given["field"])
        given |= {setting: self.per_axis(setting, rank) for setting in PER_AXIS[1:]}
        for setting in PER_SIDE:
            word = self.text(setting).lower()
            if setting == "padding" and word.replace("_", "").isalpha() and word != NO_AXES:
                with refusals_at(self.place(setting)):
                    extents = {key: given[key] for key in ("field", "kernel", "stride", "dilation")}
                    given[setting] = convolution(**extents, padding=word).input_padding
            else:
                given[setting] = list(zip(*(self.per_axis(setting, rank, side) for side in SIDES)))
        for column in ("in_channels", "out_channels"):
            given[column], left_over = divmod(self.integer(column), groups)
            if left_over:
                raise ConvLabError(
                    f"{self.place(column)}: {groups} groups cannot share {self.text(column)} "
                    f"channels equally; give the total over all groups, a multiple of {groups}"
                )
        if self.is_depthwise:
            if re.search("DP[A-Z](?![a-z])", self.name):  # as in DPN, the name of a network
                raise ConvLabError(
                    f"{self.place('name')}: SCALE-Sim would take {self.name} for depthwise because "
                    "it has DP in it; add a Groups column, with 1 for an ordinary layer"
                )
            groups, given["in_channels"] = given["in_channels"], 1
        kernel = next(column for column in ("kernel_height", "kernel") if self.text(column))
        with refusals_at(self.place(kernel)):
            return ConvParams(groups=groups, **{KEYWORDS.get(x, x): given[x] for x in given})


def row_from(layer: Layer) -> dict[str, Any]:
    """The cells that describe a layer. Rare settings are left out unless it uses them."""
    params = layer.params
    if params.groups == 0:
        raise ConvLabError(f"a table cannot hold {layer.name}, which has 0 groups; write JSON")
    cells = {"name": layer.name, "batch": params.batch}
    cells |= {key: params.groups * getattr(params, key) for key in ("in_channels", "out_channels")}
    cells |= {"groups": params.groups, "dtype": params.input_type}
    for column in (*PER_AXIS, *PER_SIDE):
        values = getattr(params, KEYWORDS.get(column, column))
        if column in PER_SIDE and any(lower != upper for lower, upper in values):
            cells |= {f"{column}_{side}": _cell(ends) for side, ends in zip(SIDES, zip(*values))}
            continue
        cell = _cell([pair[0] for pair in values] if column in PER_SIDE else values, column)
        if column in (*PER_AXIS[:4], "padding") or cell not in (DEFAULTS[column], NO_AXES):
            cells[column] = cell
    if params.output_type != params.input_type:
        cells["output_type"] = params.output_type
    if layer.left_weights:  # or the table could seem to fit where the model does not
        cells["left_weights"] = layer.left_weights
    return cells | {VERSION: TABLE_VERSION}


def _cell(values: Sequence[int], column: str = "") -> int | str:
    """Sizes are joined by x, because a spreadsheet would take 3-3 or 3/3 for a date."""
    if len(values if column in ("field", "kernel") else set(values)) == 1:
        return int(values[0])
    return "x".join(str(int(value)) for value in values) or NO_AXES
