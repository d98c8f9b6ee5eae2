"""Layer tables: SCALE-Sim's, for convolutions and for matrix products, and our own."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from convlab._support.errors import ConvLabError, refusals_at
from convlab._support.files import as_csv, read_text
from convlab._support.wording import counted, some
from convlab.networks.network import MOST_LAYERS, Layer, Network, require_layer_count
from convlab.networks.reading.tables.header import VERSION, Header, is_header, read_header
from convlab.networks.reading.tables.rows import TableRow, layer_from, row_from

SEPARATORS = ",;\t| "
HEADER_WITHIN = 100  # rows that are not blank
MOST_LINES, MOST_COLUMNS = 100_000, 1000
SIZES = re.compile(r"[-+(\[]?\d[\d\s.,x×)\]]*")

NumberedCells = tuple[int, list[str]]  # its number, and its cells


def read(path: Path, batch: int | None) -> Network:
    rows, notes = read_rows(path)
    layers = tuple(layer_from(row) for row in rows)
    notes += [*_scale_sim_notes(rows, layers), *_depthwise_notes(rows)]
    if batch is not None:
        layers = tuple(_batched(row, layer, batch) for row, layer in zip(rows, layers))
    return Network(path.stem, layers, tuple(notes))


def read_rows(path: Path) -> tuple[list[TableRow], list[str]]:
    """The rows that describe layers, and notes on how the rest of the table was taken."""
    text = read_text(path)
    if max(map(text.count, "\r\n")) > MOST_LINES:
        raise ConvLabError(
            f"the table is over the limit of {MOST_LINES:,} lines, or {MOST_LAYERS:,} layers; "
            "delete its empty rows, or split it"
        )
    header, header_line, separator = _find_header(text)
    rows, skipped = [], []
    for count, (line, cells) in enumerate(_lines(text, separator)):
        if count > 2 * MOST_LAYERS:
            raise ConvLabError(f"the table is over the limit of {MOST_LAYERS:,} layers; split it")
        row = TableRow(header, line, cells, separator)
        if line <= header_line:
            if sum(cell.isdecimal() for cell in cells) >= 3:  # too many numbers for a title
                skipped.append(line)
        elif _is_remark(row):
            skipped.append(line)
        elif is_header(cells):  # tables pasted one under another
            with refusals_at(f"line {line}"):
                header = read_header(cells)
        else:
            _require_split(row)
            rows.append(row)
    _require_finished(text, row if row.line > header_line else None, rows)
    require_layer_count(len(rows))
    notes = [*header.notes]
    if skipped:
        notes.append(f"Lines skipped as titles, totals or comments: {some(skipped)}.")
    if strays := [f"line {row.line}, column {at + 1}" for row in rows for at in row.strays[:1]]:
        notes.append(
            f"Numbers under no heading were not used, the first at {strays[0]}. "
            "To use them, add a heading such as Strides or Stride Width."
        )
    return rows, notes


def _batched(row: TableRow, layer: Layer, batch: int) -> Layer:
    """A matrix product has M rows for each sample."""
    rows_each = row.count("m") if row.header.is_matmul else 1
    return Layer(layer.name, layer.params.replace(batch=batch * rows_each))


def _lines(text: str, separator: str) -> Iterator[NumberedCells]:
    """The rows that are not blank, each with the number of its first line."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if len(cells) == 1 and separator in cells[0] and "\n" not in cells[0]:
                # A spreadsheet that expected another separator saves each row as one cell.
                [cells] = csv.reader(cells, reader.dialect)
            if "".join(cells).strip("\x1a").strip():
                yield line, [cell.strip() for cell in cells[:MOST_COLUMNS]]
            line = reader.line_num + 1
    except csv.Error as error:
        raise ConvLabError(f"line {line} is not a row of a table ({error}); correct it") from None


def _find_header(text: str) -> tuple[Header, int, str]:
    """The header, its line, and the separator: the one that splits a line into known headings."""
    refusals = []
    for separator in SEPARATORS:
        for line, cells in islice(_lines(text, separator), HEADER_WITHIN):
            if is_header(cells):
                try:
                    return read_header(cells), line, separator
                except ConvLabError as error:  # a title can look like a header, so search on
                    refusals.append(f"line {line}: {error}")
        if refusals:
            raise ConvLabError(refusals[0])
    raise ConvLabError(
        "found no header row; start the table with the headings name, field, kernel, in_channels "
        "and out_channels; or SCALE-Sim's Layer name, IFMAP Height, IFMAP Width, Filter Height, "
        "Filter Width, Channels, Num Filter and Strides; or Layer, M, N and K"
    )


def _is_remark(row: TableRow) -> bool:
    """A comment, a title or a total, which is to say a row that describes no layer."""
    filled = [cell for cell in row.cells if cell]
    if filled[0].startswith("#"):
        return True
    sizes = [row.text(column) for column in row.header.positions if column != "name"]
    if filled[0].lower().rstrip(":") in ("total", "totals", "grand total"):
        return not row.text("dtype")
    if re.match(r"(sum|(sub)?total)\b", filled[0].lower()):  # which could also name a layer
        return not any(map(row.text, ("field", "field_height", "m")))
    # A sentence with commas spills into a cell or two, but leaves no size in them.
    is_prose = sum(map(bool, sizes)) <= 2 and not any(map(SIZES.fullmatch, sizes))
    is_rule = not "".join(filled).strip("-=: ")
    return is_rule or (is_prose and not _is_whole_row(filled[0]))


def _is_whole_row(cell: str) -> bool:
    """Whether one cell holds mostly sizes, as a row that was not split would."""
    words = cell.translate(str.maketrans(SEPARATORS, " " * len(SEPARATORS))).split()
    return sum(bool(SIZES.fullmatch(word)) for word in words) > max(2, len(words) / 2)


def _require_split(row: TableRow) -> None:
    for position, cell in enumerate(row.cells, 1):
        place = f"line {row.line}, column {position}"
        if _is_whole_row(cell.partition("\n")[2]):
            raise ConvLabError(f"{place}: a quotation mark swallows the next rows; close it")
        if cell == "".join(row.cells) and _is_whole_row(cell):
            raise ConvLabError(
                f"{place}: the whole row is in one cell; separate it with {row.separator!r}, "
                "like the header"
            )


def _require_finished(text: str, last: TableRow | None, rows: Sequence[TableRow]) -> None:
    """A file that was cut short stops inside a row, and would lose the rest without a word."""
    lines = text.rstrip().splitlines()
    is_in_quotes = lines[-1].startswith('"') and lines[-1].count('"') == 1
    has_line_break = "\n" in (tail := text[len(text.rstrip("\x1a\r\n \t,;")) :]) or "\r" in tail
    if is_in_quotes or (last and not has_line_break and _is_cut(last, rows)):
        raise ConvLabError(
            f"line {len(lines)}: the file ends in the middle of a row, so it may have been "
            "cut short; get the whole file or, if this is all of it, end the row with a line break"
        )


def _is_cut(last: TableRow, rows: Sequence[TableRow]) -> bool:
    """Whether a row that no line break ends has less in it than its table leads one to expect."""
    if last not in rows:  # it passed for a remark, but one word alone is the start of a name
        words = " ".join(last.cells).split()
        is_ours = VERSION in last.header.positions and len(last.cells) < len(last.header.headings)
        is_name = len(words) == 1 or (is_ours and len(words) < 4)
        return is_name and not re.match(r"(?i)[#=-]|(grand |sub)?totals?\b|sum\b", words[0])
    if VERSION in last.header.positions:  # convlab ends every row with this cell
        return not last.text(VERSION)
    others = (len(row.cells) for row in rows[:-1] if row.header is last.header)
    return len(last.cells) < min([max(last.header.positions.values()) + 1, *others])


def _scale_sim_notes(rows: Sequence[TableRow], layers: Sequence[Layer]) -> Iterator[str]:
    if not any(row.is_scale_sim for row in rows):
        return
    yield "SCALE-Sim tables have no padding, so every layer is read with none."
    uneven = [
        layer.name
        for layer in layers
        if any((axis.window_positions - 1) % axis.stride for axis in layer.params.settings)
    ]
    differing = f"That changes {counted(len(uneven), 'layer')}: {some(uneven)}."
    yield (
        "SCALE-Sim rounds output sizes up, where convlab rounds down. "
        + (differing if uneven else "That changes no layer here.")
    )


def _depthwise_notes(rows: Sequence[TableRow]) -> Iterator[str]:
    if depthwise := [row.name for row in rows if row.is_depthwise]:
        yield (
            "As in SCALE-Sim, DP in a name makes a layer depthwise, with Num Filter outputs for "
            f"each channel: {some(depthwise)}."
        )
    plain = [row for row in rows if not row.is_depthwise and not row.text("groups")]
    if marked := [row.name for row in plain if "#dw" in row.cells]:
        yield (
            "Rows marked #dw are read as they stand, as in SCALE-Sim; add a Groups column to "
            f"make them depthwise: {some(marked)}."
        )


def write(layers: Iterable[Layer], separator: str) -> bytes:
    rows = [row_from(layer) for layer in layers]
    usual = ["name", "batch", "in_channels", "out_channels", "groups", "field", "kernel"]
    usual += ["stride", "dilation", "padding", "dtype"]
    rare = {column: None for row in rows for column in row if column not in (*usual, VERSION)}
    return as_csv([*usual, *rare, VERSION], rows, separator)
