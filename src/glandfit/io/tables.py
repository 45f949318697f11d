"""Tables: workbooks and text as spreadsheets save them, and CSV that they can safely open."""

import csv
import datetime
import io
import locale
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from glandfit.errors import InputError
from glandfit.io.files import PathLike, existing, suffix_of
from glandfit.io.limits import MAX_TABLE_BYTES

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)

_HEADER_WITHIN = 50
"""Rows of titles and notes that may come before the header."""

_FACTORS = {
    "mm": {"mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 1e-3},
    "ng/ml": {"ng/ml": 1.0, "ug/l": 1.0, "mcg/l": 1.0, "ng/dl": 0.01, "ng/l": 1e-3, "pg/ml": 1e-3},
}
"""For each unit that glandfit works in, the others that it converts, as multiples of it."""

_CONCENTRATION = r"(?:[num\N{GREEK SMALL LETTER MU}p]|mc)(?:g|mol)(?:/|_per_|_)[md]?l"
_LENGTH = r"[mcu\N{GREEK SMALL LETTER MU}]?m"
_OTHER_UNIT = r"ml|cc|[mc]m[23]|c?gy|kg|%|y|yrs?|years?|months?|weeks?|days?|px|pixels?|voxels?"
_WITH_UNIT = [
    re.compile(rf"(.+?)_?[(\[](?:in_)?({_CONCENTRATION}|{_LENGTH}|{_OTHER_UNIT})[)\]]"),
    re.compile(rf"(.+?),?_(?:in_)?({_CONCENTRATION})"),
    re.compile(rf"([xyzralps]),?[_/](?:in_)?({_LENGTH})"),
]
_NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d{1,3})?)\s*([^\W\d][\w/]*)?")

_Rows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Table:
    """The rows of a table under its header, as text.

    Attributes:
        path: The file.
        headings: Each column's key (see `column_key`) and its heading as written.
        rows: Each row's cells by column key, with spaces stripped.
        lines: Each row's line in the file, or row in the sheet, from 1.
        titles: The lines above the header.
    """

    path: Path
    headings: dict[str, str]
    rows: list[dict[str, str]]
    lines: list[int]
    titles: tuple[str, ...] = ()

    def number(self, row: int, column: str, unit: str = "") -> float:
        """One cell as `read_number` reads it. An `InputError` names the file and the line."""
        try:
            return read_number(self.rows[row][column], self.headings[column], unit)
        except InputError as error:
            raise InputError(f"{self.path}, line {self.lines[row]}: {error}") from None


def column_key(heading: str) -> str:
    """The name by which a column is looked up, whatever its letter case, spaces and unit.

    Args:
        heading: As written. A bracket that holds no known unit stays in the key.

    Returns:
        Lower-case words joined by `_`.

    Example:
        >>> from glandfit.io.tables import column_key
        >>> [column_key(each) for each in ("Paper Test", "PSA (ng/mL)", "PSA (free)")]
        ['paper_test', 'psa', 'psa_(free)']
    """
    return _key_and_unit(heading)[0]


def read_number(cell: str, heading: str, unit: str = "") -> float:
    """A number with a decimal point or a decimal comma, in the unit that is wanted.

    Args:
        cell: The text, which may end in a unit.
        heading: The column's heading, which may give the unit.
        unit: `mm` or `ng/ml`, to convert to it. Otherwise the number is in the heading's unit.

    Returns:
        The finite number.

    Raises:
        InputError: The cell is no number, or its unit cannot be converted.

    Example:
        >>> from glandfit.io.tables import read_number
        >>> read_number("1,25", "X (cm)", "mm")
        12.5
    """
    match = _NUMBER.fullmatch(cell.replace("\N{MINUS SIGN}", "-").removeprefix("'").strip())
    if not match or not math.isfinite(number := float(match[1].replace(",", "."))):
        raise InputError(f"{cell!r} in column {heading} is not a plain number. Write it like 12.5.")
    headed = _key_and_unit(heading)[1]
    given = _plain_unit(match[2] or "") or headed
    if given in ("", unit or headed or "mm"):
        return number
    if given not in _FACTORS.get(unit, {}):
        wanted = f"a number in {unit}" if unit else "a plain number"
        raise InputError(f"{cell!r} in column {heading} is in {given}. Write {wanted}.")
    return number * _FACTORS[unit][given]


def unit_factor(heading: str, unit: str) -> float:
    """How many of `unit` one of a column's numbers stands for: 10 for `X (cm)` and `mm`."""
    return _FACTORS[unit].get(_key_and_unit(heading)[1], 1.0)


def read_text(source: PathLike) -> str:
    """A text file in any encoding that Excel saves: Unicode, or the Windows code page.

    Raises:
        InputError: The file is missing, too large, or not text in one of those encodings.
    """
    from charset_normalizer import from_bytes

    path = existing(source, most_bytes=MAX_TABLE_BYTES)
    # A table has too few letters to tell one code page from another, so the only ones on offer
    # are this machine's, which its Excel writes, and the Western one.
    encodings = ["utf_8", "utf_16", "utf_32", locale.getencoding(), "cp1252"]
    readings = from_bytes(path.read_bytes(), cp_isolation=encodings, threshold=math.inf)
    # Valid UTF-8 is no accident, though a rare symbol in it can score worse than its mojibake.
    for reading in sorted(readings, key=lambda each: each.encoding != "utf_8"):
        if "\0" not in (text := str(reading)):
            return text
    raise InputError(f"{path} is not text in a known encoding. Save it as 'CSV UTF-8'.")


def read_table(source: PathLike, *required: Sequence[str], unheaded: Sequence[str] = ()) -> Table:
    """The rows under the first line that names all the required columns.

    That line also settles whether commas, semicolons or tabs divide the cells, or which sheet of
    a workbook is meant. Blank rows and repeats of the header are left out.

    Args:
        source: A text file, or an Excel or OpenDocument workbook.
        *required: The keys of the columns that must be there. Of several lists, any one will do.
        unheaded: Names for cells beyond a `# columns =` header, where 3D Slicer adds some.

    Returns:
        The table, with one row at least.

    Raises:
        InputError: There is no such header, or the table is ambiguous.
    """
    path = existing(source, most_bytes=MAX_TABLE_BYTES)
    workbook = suffix_of(path) in WORKBOOK_SUFFIXES
    found: dict[str, tuple[list[str], _Rows, list[str]]] = {}
    first = ""
    for name, rows in _sheets(path) if workbook else _splittings(path):
        titles: list[str] = []
        for line, header in rows:
            if any(set(_keys(header)).issuperset(columns) for columns in required):
                found[name] = header, rows, titles
                break
            if title := ",".join(header).rstrip(",").strip():
                titles.append(title)
                first = first or title
            if line > _HEADER_WITHIN:
                break
    if workbook and len(found) > 1:
        raise InputError(
            f"{path} has such a table on {len(found)} sheets: {', '.join(found)}. Hide the others, "
            "or save the one to use in its own file."
        )
    if not found:
        raise InputError(
            f"{path} has no header row with the columns {', '.join(required[0])}. Its first line "
            f"is {first[:120]!r}. Add a header, or rename the columns."
        )
    header, rows, titles = max(found.values(), key=lambda each: len(each[0]))
    if re.match(r"#\s*columns\s*=", header[0]):
        header = [*filter(None, header), *(name for name in unheaded if name not in header)]
    return _table(path, header, rows, titles)


def encode_table(rows: Iterable[Mapping[str, object]]) -> bytes:
    """CSV in UTF-8, with every column that any row has and no cell that a spreadsheet would run.

    Args:
        rows: Each row's values by heading. None and NaN are left blank.

    Returns:
        The file's bytes.

    Example:
        >>> from glandfit.io.tables import encode_table
        >>> encode_table([{"case": "=1+1", "ml": 41.5}]).decode().split()
        ['case,ml', "'=1+1,41.5"]
    """
    rows = list(rows)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue().encode()


def plain_heading(heading: str) -> str:
    """A heading in lower case with `_` between its words. Two that are equal so are one column."""
    plain = unicodedata.normalize("NFKC", heading).strip().casefold()
    return re.sub(r"[\s_-]+", "_", re.sub(r"^#\s*(columns\s*=\s*)?(?=\w)", "", plain))


def _key_and_unit(heading: str) -> tuple[str, str]:
    words = plain_heading(heading)
    match = next(filter(None, (each.fullmatch(words[:200]) for each in _WITH_UNIT)), None)
    return (match[1], _plain_unit(match[2])) if match else (words, "")


def _keys(header: list[str]) -> list[str]:
    """Each column's key. `Dose (Gy)` and `Dose (%)` keep their units, which tell them apart."""
    units = Counter(map(column_key, {plain_heading(cell) for cell in header}))
    return [plain_heading(cell) if units[key := column_key(cell)] > 1 else key for cell in header]


def _plain_unit(unit: str) -> str:
    return re.sub(r"_per_|_", "/", unit.casefold().replace("\N{GREEK SMALL LETTER MU}", "u"))


def _splittings(path: Path) -> Iterator[tuple[str, _Rows]]:
    """A text file's rows, divided by each separator in turn."""

    def rows(delimiter: str) -> _Rows:
        reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
        try:
            yield from ((reader.line_num, row) for row in reader)
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num} is not CSV: {error}.") from error

    text = read_text(path)
    return ((delimiter, rows(delimiter)) for delimiter in "\t;,")


def _sheets(path: Path) -> Iterator[tuple[str, _Rows]]:
    """The rows of each sheet of a workbook that is not hidden."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = {
            sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        }
    except (CalamineError, OSError) as error:
        raise InputError(
            f"{path} is damaged, has a password, or is not a workbook. Save it again as .xlsx "
            "without a password, or as CSV."
        ) from error
    for name, rows in sheets.items():
        yield name, enumerate(([_as_text(value) for value in row] for row in rows), 1)


def _as_text(value: object) -> str:
    """A workbook's cell. Every number in one is a float, a series number too."""
    if isinstance(value, float):
        return f"{value:.15g}"
    return value.isoformat() if isinstance(value, datetime.date) else str(value)


def _table(path: Path, header: list[str], body: _Rows, titles: list[str]) -> Table:
    keys = _keys(header)
    if twice := [key for key, count in Counter(keys).items() if key and count > 1]:
        raise InputError(f"{path} has two columns named {twice[0]}. Rename or remove one.")
    headings = {key: _uncovered(cell) for key, cell in zip(keys, header, strict=True) if key}
    table = Table(path, headings, [], [], tuple(titles))
    for line, row in body:
        cells = [_uncovered(cell) for cell in row]
        if not any(cells) or row == header:
            continue
        if any(cells[len(keys) :]):
            raise InputError(
                f"{path}, line {line} has more cells than the header. Put quotes round any cell "
                "that holds the separator, such as a number with a decimal comma."
            )
        table.rows.append(dict.fromkeys(headings, ""))
        table.rows[-1].update((key, cell) for key, cell in zip(keys, cells, strict=False) if key)
        table.lines.append(line)
    if not table.rows:
        raise InputError(f"{path} has a header but no rows.")
    return table


def _uncovered(cell: str) -> str:
    """A cell without its spaces, or the apostrophe that `_cell` puts before a formula."""
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _cell(cell[1:]) == cell else cell


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else str(round(value, 6))
    text = "" if value is None else str(value)
    formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if formula and not re.fullmatch(r"[+-]?[\d.,]+(e[+-]?\d+)?", text) else text
