"""Numbers as text: CSV and its kin as spreadsheets and scripts write them, and literals as people type them."""

import csv
import io
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope.inputs.shapes import arrange
from onnxscope.inputs.stored import reading
from onnxscope.model import Signature
from onnxscope.tensors import Array, is_float

SUFFIXES = (".csv", ".tsv", ".txt")
OPTIONS = ("shape", "skip", "decimal")

_PLAIN = str.maketrans({"−": "-", "–": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u200b": "", "\ufeff": ""})
_PLAIN |= {0xFF00 + code: chr(0x20 + code) for code in range(1, 0x5F)}  # the full-width forms
_COMMENT = re.compile(r"\s*(#+ |#$|```)")
_FAILED = re.compile(r"#+$|#\S+[!?]$|#?n/a$")
"""What a spreadsheet writes for a value that it lacks. It is no column's name."""
_TRUTHS = {"true": 1, "false": 0}
_MARKS = {"point": (".", ","), "comma": (",", ".")}
"""The decimal mark, and the one between thousands."""
_THOUSANDS = {name: re.compile(rf"[-+]?[1-9]\d?\d?([{group} '’]\d\d\d)+") for name, (_, group) in _MARKS.items()}
_DELIMITERS = ",;\t| "
_HEADING_LINES = 100

Rows = dict[int, list[str]]
"""Cells, by the number of their line."""


def read_table(path: Path, signature: Signature, settings: Mapping[str, Any], note: Callable[[str], None]) -> Any:
    content = _text(path)
    lines_of_text = signature.dtype == object and path.suffix.lower() == ".txt"
    if _is_column(signature) and not lines_of_text and (named := _columns(content, [signature], settings, path, note)):
        return named[signature.name]
    if signature.dtype == object:
        if not (strings := [line for line in content.split("\n") if line.strip()]):
            raise InputError(f"{path} has no text.")
        return arrange(np.array(strings, object), signature, str(path))
    if content.lstrip().startswith("["):
        return _nested(content, str(path))
    return _table(content, signature, settings, str(path), note)


def read_columns(
    path: Path, signatures: Sequence[Signature], settings: Mapping[str, Any], note: Callable[[str], None]
) -> dict[str, Array]:
    """For a model that takes each column as an input of its own. Empty if no column is named after one."""
    return _columns(_text(path), signatures, settings, path, note)


def literal(words: str, signature: Signature) -> Any:
    """JSON, what Python or numpy prints, or numbers in a row. None if it is none of these."""
    origin = f"The value for {signature.name!r}"
    if signature.dtype == object:
        try:
            value = json.loads(words)
        except (ValueError, RecursionError):
            return words
        return value if isinstance(value, list | str) else words
    if words.lstrip().startswith(("[", "(")):
        return _nested(words, origin)
    cells = re.split(r"[\s,;]+", words.translate(_PLAIN).lower().strip(" ,;"))
    if (first := _number(cells[0], "point")) is None:
        return None
    if len(cells) == 1:
        return first
    if _could_be_one_number([words], signature):
        whole, part = cells
        other = whole + part if len(part) == 3 and whole != "0" else f"{whole}.{part}"
        raise InputError(f"{origin}, {words}, could be one number or two. Write {other} or [{whole}, {part}].")
    return _table(words, signature, {}, origin, lambda _: None)


def _text(path: Path) -> str:
    with reading(path, "text"):
        return path.read_text(encoding="utf-8-sig")


def _is_column(signature: Signature) -> bool:
    return signature.shape is not None and all(dim == 1 for dim in signature.shape[1:])


def _columns(
    content: str, signatures: Sequence[Signature], settings: Mapping[str, Any], path: Path, note: Callable[[str], None]
) -> dict[str, Array]:
    names, texts = [each.name for each in signatures], {each.name for each in signatures if each.dtype == object}
    lines = content.split("\n")
    start, delimiter, header = _header(lines, names, settings.get("skip", 0), spaces=not texts)
    if not header:
        return {}
    reader = csv.reader(io.StringIO("\n".join(lines[start:])), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = {start + reader.line_num: cells for cells in reader if "".join(cells).strip(" \t\x1a")}  # noqa: B035
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}.") from error
    for number, cells in list(rows.items()):
        if len(cells) != len(header) and _COMMENT.match(delimiter.join(cells)):
            del rows[number]
        elif len(cells) != len(header) and len(_trimmed(cells)) != len(_trimmed(header)):
            if not names[1:]:  # What looked like its name is a word in a title, or its first string.
                return {}
            raise InputError(f"{path}, line {number}, has {text.count(len(cells), 'value')} under {len(header)} names.")
    places = {name: _places(name, header) for name in names}
    if odd := [name for name in names if len(places[name]) != 1]:
        raise InputError(
            f"{path}, line {start}, needs exactly one column named {odd[0]!r}. "
            f"Rename a column, or give that input with {text.control('--input NAME=FILE_OR_VALUE')}."
        )
    if not names[1:] and not texts and not _picks_a_column(signatures[0], len(rows), len(_trimmed(header))):
        return {}
    if not rows:
        raise InputError(f"{path} has no rows below its column names.")
    numeric = [name for name in names if name not in texts]
    chosen = {
        n: [row[places[name][0]].translate(_PLAIN).strip().lower() for name in numeric] for n, row in rows.items()
    }
    numbers = _numbers(chosen, settings.get("decimal"), delimiter, str(path))
    columns = {name: np.array(numbers[i :: len(numeric)]) for i, name in enumerate(numeric)}
    columns |= {name: np.array([row[places[name][0]] for row in rows.values()], object) for name in texts}
    unused = [cell for i, cell in enumerate(header) if cell and [i] not in places.values()]
    others = f" Not used: {text.some(unused)}." if unused else ""
    note(f"{path.name}: {text.count(len(rows), 'row')}, with the columns taken by name.{others}")
    return {each.name: _as_column(columns[each.name], each, settings, path) for each in signatures}


def _picks_a_column(signature: Signature, rows: int, columns: int) -> bool:
    """Not where the whole table makes the input, as one row under `x,y,z` does for a vector named x."""
    first, *others = signature.shape or (1,)
    return columns > 1 and (first == rows if isinstance(first, int) else rows > 1 or bool(others))


def _header(lines: list[str], names: list[str], skip: int, *, spaces: bool) -> tuple[int, str, list[str]]:
    """The number, the delimiter and the cells of the first line that has the most of these names."""
    best, most = (0, "", list[str]()), 0
    for delimiter in _DELIMITERS if spaces else _DELIMITERS.strip(" "):
        for number, line in enumerate(lines[skip : skip + _HEADING_LINES], skip + 1):
            if any(name.casefold() in line.casefold() for name in names):
                with suppress(csv.Error):
                    reader = csv.reader([line.removeprefix("# ")], delimiter=delimiter, skipinitialspace=True)
                    cells = [cell.translate(_PLAIN).strip() for cell in next(reader, [])]
                    if (found := sum(bool(_places(name, cells)) for name in names)) > most:
                        best, most = (number, delimiter, cells), found
    return best


def _places(name: str, header: list[str]) -> list[int]:
    exact = [i for i, cell in enumerate(header) if cell == name]
    return exact or [i for i, cell in enumerate(header) if cell.casefold() == name.casefold()]


def _as_column(values: Array, signature: Signature, settings: Mapping[str, Any], path: Path) -> Array:
    if "shape" in settings:
        return arrange(values, replace(signature, shape=settings["shape"]), str(path))
    if signature.shape is not None and not _is_column(signature):
        raise InputError(
            f"{path} has one value of {signature.name!r} in each row, but that input is {signature}. "
            f"After the file's name add its shape, as in ,shape=1x{values.size}."
        )
    return values.reshape(-1, *[1] * len((signature.shape or ())[1:]))


def _nested(content: str, origin: str) -> Any:
    """Lists in brackets, with or without commas."""
    stack: list[list[Any]] = [[]]
    for word in re.findall(r"[][()]|[^][()\s,]+", content.translate(_PLAIN).lower()):
        if word in "[(":
            stack.append([])
        elif word in "])" and len(stack) > 1:
            stack[-2].append(stack.pop())
        elif (number := _number(word, "point")) is not None:
            stack[-1].append(number)
        else:
            cause = "It was printed with values left out" if word == "..." else "It is not a number"
            raise InputError(f"{origin} has {word[:40]!r}. {cause}.")
    if len(stack) != 1:
        raise InputError(f"{origin} has a bracket that is never closed.")
    return stack[0][0] if len(stack[0]) == 1 else stack[0]


def _table(
    content: str, signature: Signature, settings: Mapping[str, Any], origin: str, note: Callable[[str], None]
) -> Array:
    numbered = list(enumerate(content.translate(_PLAIN).lower().split("\n"), 1))[settings.get("skip", 0) :]
    lines = {n: line for n, line in numbered if line.strip(" \t,;|\"'\x1a") and not _COMMENT.match(line)}
    delimiter = _delimiter(list(lines.values()), settings.get("decimal"))
    try:
        rows = {number: _cells(line, delimiter) for number, line in lines.items()}
    except csv.Error as error:
        raise InputError(f"{origin} is not a table of numbers: {error}.") from error
    header = _take_heading(rows, origin, ask="skip" not in settings)
    if not rows:
        raise InputError(f"{origin} has no numbers.")
    if header:
        note(f"{origin}: the numbers start at line {min(rows)}, and columns are taken in their order.")
    if "decimal" not in settings and len(header) != 2 and _could_be_one_number([lines[n] for n in rows], signature):
        line = next(number for number in rows if "," in lines[number])
        raise InputError(
            f"{origin}, line {line}: {lines[line].strip()} could be one number or two. After the file's name add "
            ",decimal=comma for one number with a decimal comma, or ,decimal=point for two."
        )
    grid = _grid(rows, settings.get("decimal"), delimiter, origin)
    if "shape" in settings or grid.shape[0] == 1:
        return arrange(grid.ravel(), signature, origin)
    if grid.shape[1] > 1:
        return arrange(grid, signature, origin)
    if len(declared := signature.shape or ()) == 2 and not any(isinstance(dim, int) for dim in declared):
        raise InputError(
            f"{origin} has one column of {grid.size:,} values, and {signature.name!r} is {signature}: they could be "
            f"rows or columns. After the file's name add ,shape=1x{grid.size} or ,shape={grid.size}x1."
        )
    return arrange(grid.ravel(), signature, origin)


def _delimiter(lines: list[str], decimal: str | None) -> str:
    """Judged by the lines of numbers alone, as a title may hold any character."""
    numeric = [
        line for line in lines if not re.search(r"[^\W\d]", re.sub(r"nan|inf|true|false|e(?=[-+]?\d)", "", line))
    ]
    sample = "\n".join(re.sub(r'"[^"]*"', "0", line).strip(" ") for line in (numeric or lines)[:100])
    found = next((mark for mark in ";\t|" if mark in sample), None)
    return found or ("," if "," in sample and decimal != "comma" and not re.search(r"\w +[-+.\w]", sample) else " ")


def _cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True))
    return _trimmed([cell.strip() for cell in cells])


def _trimmed(cells: list[str]) -> list[str]:
    return cells[:1] + [cell for i, cell in enumerate(cells[1:], 1) if cell or any(cells[i:])]


def _take_heading(rows: Rows, origin: str, *, ask: bool) -> list[str]:
    """Removes titles, column names, empty first columns and the index that pandas writes. Returns the names."""
    header: list[str] = []
    for number, cells in list(rows.items()):
        names = [cell for cell in cells if cell]
        counting = len(rows) > 1 and names == [str(i) for i in range(len(names))]
        indexed = not cells[0] and all(row[0] for row in list(rows.values())[1:])
        values = any(_FAILED.match(cell) or _number(cell, mark) is not None for cell in names for mark in _MARKS)
        if values and not (counting and indexed):
            others = (cell for row in list(rows.values())[1:] for cell in row)
            if ask and counting and not header and len(names) > 1 and all("." in cell for cell in others):
                raise InputError(
                    f"{origin}, line {number}: 0, 1… could be values or the column names that pandas writes. "
                    f"After the file's name add ,skip={number} to leave the line out, or ,skip=0 to keep it."
                )
            break
        header = rows.pop(number)
    while rows and not any(cells[0] for cells in rows.values()) and all(cells[1:] for cells in rows.values()):
        header = header[1:]
        rows.update({number: cells[1:] for number, cells in rows.items()})
    if header[1:] and not header[0] and all(len(cells) == len(header) for cells in rows.values()):
        rows.update({number: cells[1:] for number, cells in rows.items()})
    return header


def _could_be_one_number(lines: list[str], signature: Signature) -> bool:
    """As `0,5` and `1,234` could, unless the model asks for two columns."""
    pattern = r"[-+]?\d+(,\d+)?" if signature.dtype is None or is_float(signature.dtype) else r"[-+]?\d{1,3}(,\d{3})?"
    return (
        (signature.shape or ())[-1:] != (2,)
        and any("," in line for line in lines)
        and all(re.fullmatch(pattern, line.translate(_PLAIN).strip()) for line in lines)
    )


def _grid(rows: Rows, stated: str | None, delimiter: str, origin: str) -> Array:
    numbers = _numbers(rows, stated, delimiter, origin)
    first, width = min(rows), len(rows[min(rows)])
    for number, row in rows.items():
        if len(row) != width:
            raise InputError(
                f"{origin}, line {number}, has {text.count(len(row), 'value')}, but line {first} has {width}."
            )
    return np.array(numbers).reshape(len(rows), width)


def _numbers(rows: Rows, stated: str | None, delimiter: str, origin: str) -> list[int | float | None]:
    """One decimal mark serves the whole table."""
    cells = [(number, cell) for number, row in rows.items() for cell in row]
    european = delimiter == ";" or any("," in cell for _, cell in cells)
    marks = [stated] if stated else list(_MARKS) if european else ["point"]
    readings = sorted(([_number(cell, mark) for _, cell in cells] for mark in marks), key=lambda row: row.count(None))
    for (number, cell), value, other in zip(cells, readings[0], readings[-1], strict=True):
        if value is None:
            if not cell:
                raise InputError(f"{origin}, line {number}: a cell is empty. Fill it, or remove that line.")
            raise InputError(
                f"{origin}, line {number}: {cell[:40]!r} is not a number. Leave only numbers below the column names."
            )
        if value != other and value == value and None not in readings[-1]:
            raise InputError(
                f"{origin}, line {number}: {cell} could be {value} or {other}. "
                "After the file's name add ,decimal=point or ,decimal=comma."
            )
    return readings[0]


def _number(cell: str, decimal: str) -> int | float | None:
    """Whole numbers stay whole, since a float would round a large id."""
    mark, group = _MARKS[decimal]
    if thousands := _THOUSANDS[decimal].fullmatch(whole := re.split(f"[{mark}e]", cell)[0]):
        cell = re.sub(r"[^-\d]", "", thousands[0]) + cell[len(whole) :]
    if group in cell or "_" in cell:
        return None
    try:
        return int(cell) if cell.lstrip("+-").isdecimal() and len(cell) < 22 else float(cell.replace(mark, "."))
    except ValueError:
        return _TRUTHS.get(cell)
