"""One row of a layer table as a layer, and one layer as a row."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from convlab._support.errors import ConvLabError, refusals_at
from convlab._support.files import require_version
from convlab._support.validation import flag, whole_number
from convlab.conv.formats import tensor_type
from convlab.conv.frameworks import convolution, matmul
from convlab.conv.params import ConvParams
from convlab.networks.network import Layer
from convlab.networks.reading.tables.header import PER_AXIS, PER_SIDE, SIDES, VERSION, Header

TABLE_VERSION = 1
NO_AXES = "none"
ZERO_FRACTION = r"[.,]00?$"
# Two columns go by the frameworks' word, not by the keyword of `ConvParams`.
KEYWORDS = {"dilation": "kernel_dilation", "padding": "input_padding"}


@dataclass(frozen=True)
class TableRow:
    header: Header
    line: int
    cells: Sequence[str]
    separator: str

    def text(self, column: str) -> str:
        position = self.header.positions.get(column, len(self.cells))
        return self.cells[position] if position < len(self.cells) else ""

    def read(self, column: str, parse: Callable[[str], Any], default: Any = None) -> Any:
        """Parse one cell. Without a `default`, it must not be empty."""
        text = re.sub(r"(?<=\w)\s*#.*", "", self.text(column)).removeprefix("'").lower()
        if not text and default is not None:
            return default
        with refusals_at(self.place(column)):
            if not text:
                raise ConvLabError("the cell is empty; fill it in")
            return parse(text)

    def place(self, column: str) -> str:
        position = self.header.positions[column]
        return f"line {self.line}, column {position + 1} ({self.header.headings[position]})"

    def number(self, text: str, minimum: int = 0) -> int:
        """A whole number, however a spreadsheet has formatted it."""
        # A point is a decimal point in some countries, and a comma in those that avoid it as
        # their separator. So nobody can tell 1.000 from 1000.
        if re.fullmatch(r"\d{1,3}\.000" if self.separator == "," else r"\d{1,3}[.,]000", text):
            raise ConvLabError(
                f"{text!r} could be {text[:-4]} or {text[:-4]}000; write only digits"
            )
        digits = re.sub(ZERO_FRACTION, "", text)
        if re.fullmatch(r"[1-9]\d{0,2}([,.'’\s_])\d{3}(\1\d{3})*", digits):
            digits = re.sub(r"\D", "", digits)
        is_number = re.fullmatch(r"[+-]?\d{1,18}|\d(\.\d{1,15})?e\+?\d\d?", digits)
        if not is_number or Decimal(digits) != Decimal(digits).to_integral_value():
            raise ConvLabError(f"must be a whole number, not {text!r:.40}")
        return whole_number("", int(Decimal(digits)), minimum)

    def count(self, column: str, default: int | None = None, minimum: int = 0) -> int:
        return self.read(column, lambda text: self.number(text, minimum), default)

    def per_axis(self, column: str, rank: int | None, default: Any = None) -> list[Any]:
        """One value for each axis, from "3x3", from one "3", or from height and width columns."""
        minimum = 1 if column.endswith(("stride", "dilation")) else 0
        if f"{column}_height" in self.header.positions:
            height = self.count(f"{column}_height", default, minimum)
            # In SCALE-Sim, a row with one stride uses it both ways.
            default = height if column == "stride" else default
            return [height, self.count(f"{column}_width", default, minimum)]

        def parse(text: str) -> list[Any]:
            entries = _entries(text, is_margin=default == 0)
            if rank is not None and len(entries) not in (1, rank):
                raise ConvLabError(
                    f"{text!r} has {len(entries)} entries, but the field has {rank} axes; "
                    "give one, or one per axis"
                )
            if column.endswith("flip"):
                return [flag("", re.sub(ZERO_FRACTION, "", entry)) for entry in entries]
            return [self.number(entry, minimum) for entry in entries]

        values = self.read(column, parse, None if default is None else [default])
        return values * rank if rank is not None and len(values) == 1 else values

    def dtype(self, column: str, default: str) -> str:
        return self.read(column, tensor_type, default)

    @property
    def name(self) -> str:
        return self.text("name").removeprefix("'")

    @property
    def is_scale_sim(self) -> bool:
        columns = self.header.positions
        return "field_height" in columns and not any(
            column.startswith(("padding", "groups", VERSION)) for column in columns
        )

    @property
    def is_depthwise(self) -> bool:
        """SCALE-Sim repeats a layer with DP in its name for each of its channels."""
        has_groups = bool(self.text("groups"))
        return "field_height" in self.header.positions and "DP" in self.name and not has_groups

    @property
    def strays(self) -> list[int]:
        """The positions of whole numbers that stand under no heading, after the first heading."""
        headings, first = self.header.headings, min(self.header.positions.values())
        return [
            position
            for position, cell in enumerate(self.cells)
            if position > first and cell.isdecimal() and not any(headings[position : position + 1])
        ]


def _entries(text: str, is_margin: bool) -> list[str]:
    if text == NO_AXES:
        return ["0"] if is_margin else []
    if text[0] + text[-1] in ("()", "[]"):
        return [entry.strip() for entry in text[1:-1].rstrip(", ").split(",")]
    if re.fullmatch(r"\d+([,*\s]+[1-9]\d*)+", text) or (is_margin and text.endswith(",0")):
        sizes = "x".join(re.findall(r"\d+", text))
        raise ConvLabError(f"{text!r} could be one number or two; write {sizes}, or only digits")
    return [entry.strip() for entry in re.split("[x×]", text)]


def layer_from(row: TableRow) -> Layer:
    version = row.count(VERSION, 1)
    with refusals_at(f"line {row.line}"):
        require_version("table", version, TABLE_VERSION)
    _require_aligned(row)
    batch, groups = row.count("batch", 1), row.count("groups", 1, minimum=1)
    dtype = row.dtype("dtype", "float")
    if row.header.is_matmul:
        rows, inner, columns = batch * row.count("m"), row.count("k"), row.count("n")
        params = matmul(rows, inner, columns, groups=groups, dtype=dtype)
        params = params.replace(output_type=row.dtype("output_type", params.output_type))
    else:
        params = _convolution(row, batch, groups, dtype)
    return Layer(row.name or f"line{row.line}", params)


def _require_aligned(row: TableRow) -> None:
    """Typing 2,048 or 56,56 moves the rest of a row along. SCALE-Sim allows further numbers."""
    end = len(row.header.headings)
    if end in row.strays and not (row.is_scale_sim or row.header.is_matmul):
        raise ConvLabError(
            f"line {row.line}, column {end + 1}: {row.cells[end]} has no heading; add one, or "
            f"look for a {row.separator!r} inside a cell, and join sizes with x"
        )


def _convolution(row: TableRow, batch: int, groups: int, dtype: str) -> ConvParams:
    settings = _geometry(row)
    for column in ("in_channels", "out_channels"):
        settings[column], left_over = divmod(row.count(column), groups)
        if left_over:
            raise ConvLabError(
                f"{row.place(column)}: {groups} groups cannot share {row.count(column)} channels "
                f"equally; give the total over all groups, a multiple of {groups}"
            )
    if row.is_depthwise:
        groups, settings["in_channels"] = settings["in_channels"], 1
    settings |= {"input_type": dtype, "output_type": row.dtype("output_type", dtype)}
    kernel = "kernel"
    if kernel not in row.header.positions:
        kernel += "_height" if settings["kernel"][0] > settings["field"][0] else "_width"
    with refusals_at(row.place(kernel)):
        return ConvParams(batch=batch, groups=groups, **settings)


def _geometry(row: TableRow) -> dict[str, Any]:
    field = row.per_axis("field", None)
    rank = len(field)
    given: dict[str, Any] = {"field": field, "kernel": row.per_axis("kernel", rank)}
    # SCALE-Sim has no defaults, so there a missing stride means a row that was cut short.
    needs_stride = row.is_scale_sim and "stride" in row.header.positions
    given["stride"] = row.per_axis("stride", rank, None if needs_stride else 1)
    word = row.text("padding").lower()
    for column in ("dilation", "input_dilation", "input_flip", "kernel_flip"):
        given[column] = row.per_axis(column, rank, default=int(column.endswith("dilation")))
    for column in PER_SIDE:
        if column == "padding" and word.replace("_", "").isalpha() and word != NO_AXES:
            with refusals_at(row.place(column)):
                extents = {key: given[key] for key in ("field", "kernel", "stride", "dilation")}
                given[column] = list(convolution(**extents, padding=word).input_padding)
            continue
        # A column for one side overrides the column for both.
        sides = (f"{column}_{side}" if row.text(f"{column}_{side}") else column for side in SIDES)
        given[column] = list(zip(*(row.per_axis(side, rank, default=0) for side in sides)))
    return {KEYWORDS.get(column, column): value for column, value in given.items()}


def row_from(layer: Layer) -> dict[str, Any]:
    """The cells that describe a layer. Rare settings are left out unless it uses them."""
    params = layer.params
    if params.groups == 0:
        raise ConvLabError(f"a table cannot hold {layer.name}, which has 0 groups; write JSON")
    cells = {
        "name": layer.name,
        "batch": params.batch,
        "in_channels": params.groups * params.in_channels,
        "out_channels": params.groups * params.out_channels,
        "groups": params.groups,
        "dtype": params.input_type,
    }
    for column in (*PER_AXIS, *PER_SIDE):
        values = getattr(params, KEYWORDS.get(column, column))
        if column in PER_AXIS:
            cells[column] = _cell(values, shorten=column not in ("field", "kernel"))
        elif all(lower == upper for lower, upper in values):
            cells[column] = _cell([lower for lower, _ in values])
        else:
            cells |= {f"{column}_{side}": _cell(ends) for side, ends in zip(SIDES, zip(*values))}
    plain = dict.fromkeys([*PER_SIDE[1:], "input_flip", "kernel_flip"], 0) | {"input_dilation": 1}
    cells = {
        column: cell
        for column, cell in cells.items()
        if column not in plain or cell not in (plain[column], NO_AXES)
    }
    if params.output_type != params.input_type:
        cells["output_type"] = params.output_type
    return cells | {VERSION: TABLE_VERSION}


def _cell(values: Sequence[int], shorten: bool = True) -> int | str:
    """Sizes are joined by x, because a spreadsheet would take 3-3 or 3/3 for a date."""
    if len(values) == 1 or (shorten and len(set(values)) == 1):
        return int(values[0])
    return "x".join(str(int(value)) for value in values) or NO_AXES
