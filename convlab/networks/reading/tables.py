"""Layer tables: SCALE-Sim's, for convolutions and for matrix products, and our own."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from convlab._support import ConvLabError, counted, read_text, refusals_at, some
from convlab._support.files import as_csv
from convlab.networks.network import Layer, Network, require_layer_count
from convlab.networks.reading.rows import VERSION, Row, is_header, read_header, resembles, row_from

SEPARATORS = ",;\t|"
HEADER_WITHIN = 100  # rows that are not blank
MOST_LINES, MOST_COLUMNS = 100_000, 1000
SIZES = re.compile(r"[-+(\[]?\d[\d\s.,x×)\]]*")
SMALL = re.compile(r"\d(x\d)*([.,]0+)?")  # as a stride is, and a count of MACs is not


def read(path: Path, batch: int | None) -> Network:
    rows, notes = read_rows(path)
    layers = tuple(row.layer(batch) for row in rows)
    return Network(path.stem, layers, (*notes, *_scale_sim_notes(rows, layers)))


def read_rows(path: Path) -> tuple[list[Row], list[str]]:
    """The rows that describe layers, and notes on how the rest of the table was taken."""
    text = read_text(path)
    if max(map(text.count, "\r\n")) > MOST_LINES:
        raise ConvLabError(f"the table is over the limit of {MOST_LINES:,} lines; split it")
    separator, row, rows, skipped, notes = _separator(text), None, [], [], []
    for line, cells in _lines(text, separator):
        if is_header(cells):  # also a later one, where tables are pasted one under another
            with refusals_at(f"line {line}"):
                row = Row(read_header(cells), line, cells, separator)
            notes += row.header.notes
        elif row and not _is_remark(row := row._replace(line=line, cells=cells)):
            rows.append(row)
            require_layer_count(len(rows))
            notes += _unused_numbers(row)
        elif row or sum(map(str.isdecimal, cells)) > 2:  # above the header, too many for a title
            skipped.append(line)
    assert row  # `_separator` found a header
    _require_finished(text, row, rows)
    notes += [f"Lines skipped as titles, totals or comments: {some(skipped)}."] * bool(skipped)
    return rows, list(dict.fromkeys(notes))


def _lines(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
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


def _separator(text: str) -> str:
    """The one that splits a line into known headings."""
    for separator in SEPARATORS:
        if any(is_header(cells) for _, cells in islice(_lines(text, separator), HEADER_WITHIN)):
            return separator
    raise ConvLabError(
        "found no header row; start the table with name,field,kernel,in_channels,out_channels, "
        "or with SCALE-Sim's headings"
    )


def _is_remark(row: Row) -> bool:
    """A comment, a title or a total, which is to say a row that describes no layer."""
    filled = [cell for cell in row.cells if cell]
    if filled[0].startswith("#") or not "".join(filled).strip("-=: "):
        return True
    for position, cell in enumerate(row.cells, 1):
        words = re.split(
            rf"[\s{SEPARATORS}]+", cell if len(filled) == 1 else cell.partition("\n")[2]
        )
        if sum(bool(SIZES.fullmatch(word)) for word in words) > max(2, len(words) / 2):
            raise ConvLabError(
                f"line {row.line}, column {position}: a whole row is in one cell; separate it with "
                f"{row.separator!r} like the header, and close any quotation mark"
            )
    if total := re.match(r"(?i)(grand |sub)?(total|sum)s?\b(:?$)?", filled[0]):
        # It could also name a layer, but a type, or else a size, does not add up.
        is_surely = total[2].lower() == "total" and total[3] is not None
        return not any(map(row.text, ["dtype"] if is_surely else ["field", "field_height", "m"]))
    # A sentence with commas spills into a cell or two, but leaves no size in them.
    sizes = [row.text(column) for column in row.header.positions if column != "name"]
    return sum(map(bool, sizes)) <= 2 and not any(map(SIZES.fullmatch, sizes))


def _unused_numbers(row: Row) -> Iterator[str]:
    """Notes on numbers under no heading. One that could change the layer raises an error."""
    header, used, doubtful = row.header, {*row.header.positions.values()}, []
    for at, cell in enumerate(row.cells):
        heading = header.headings[at] if at < len(header.headings) else ""
        if at in used or heading.startswith("#") or not SIZES.fullmatch(cell):
            continue
        # SCALE-Sim's tables have any numbers at the right, and rows are numbered at the left.
        is_among_ours = at > min(used) and not header.is_scale_sim
        # Typing 2,048 or 56,56 moves the rest of a row along, past the last heading.
        is_suspect = SMALL.fullmatch(cell) or at >= len(header.headings)
        meant = [name for name in resembles(heading) if name not in " ".join(header.positions)]
        if meant or (is_among_ours and is_suspect):
            hint = f"; did you mean {meant[0]!r}?" if meant else ""
            doubtful.append(f"column {at + 1} ({heading or 'no heading'}{hint})")
        elif not heading:
            yield f"Numbers under no heading were not used, in column {at + 1}."
    if doubtful:
        raise ConvLabError(
            f"line {row.line}, {some(doubtful)}: unknown numbers could change a layer; use a known "
            "heading, or start it with # to leave the column out. In one cell, join sizes with x"
        )


def _require_finished(text: str, last: Row, rows: Sequence[Row]) -> None:
    """A file that was cut short stops inside a row, and would lose the rest without a word."""
    tail = text.rpartition("\n")[2].rpartition("\r")[2].strip(f"{SEPARATORS} \x1a")
    widths = [len(row.cells) for row in rows if row.header is last.header and row is not last]
    is_short = len(last.cells) < min([max(last.header.positions.values()) + 1, *widths])
    if VERSION in last.header.positions:  # convlab ends every row with this cell
        is_short = not last.text(VERSION)
    elif last not in rows[-1:] and " " in tail:  # a footnote; one word could be a layer's name
        is_short = False
    if tail == '"' or (is_short and tail and not re.match(r'(?i)"?(#|total)', tail)):
        raise ConvLabError(
            f"line {last.line}: the file ends in the middle of a row, so it may have been cut "
            "short; get the whole file or, if this is all of it, end the row with a line break"
        )


def _scale_sim_notes(rows: Sequence[Row], layers: Sequence[Layer]) -> Iterator[str]:
    uneven = [
        layer.name
        for layer in layers
        if any((axis.window_positions - 1) % axis.stride for axis in layer.params.settings)
    ]
    is_padded = any(name.startswith("padding") for row in rows for name in row.header.positions)
    if not is_padded and any(row.header.is_scale_sim and row.text("in_channels") for row in rows):
        yield "SCALE-Sim tables have no padding, so every layer is read with none."
        if uneven:
            changed = f"{counted(len(uneven), 'layer')}: {some(uneven)}"
            yield f"SCALE-Sim rounds output sizes up, and convlab down. That changes {changed}."
    if names := [row.name for row in rows if row.is_depthwise]:
        yield (
            "As in SCALE-Sim, DP in a name makes a layer depthwise, with Num Filter outputs for "
            f"each channel: {some(names)}."
        )
    if names := [row.name for row in rows if "#dw" in row.cells and not row.text("groups")]:
        yield f"As in SCALE-Sim, #dw is only a comment; give Groups for these: {some(names)}."


def write(layers: Iterable[Layer], separator: str) -> bytes:
    rows = [row_from(layer) for layer in layers]
    usual = ["name", "batch", "in_channels", "out_channels", "groups", "field", "kernel"]
    usual += ["stride", "dilation", "padding", "dtype"]
    rare = {column: None for row in rows for column in row if column not in (*usual, VERSION)}
    return as_csv([*usual, *rare, VERSION], rows, separator)
