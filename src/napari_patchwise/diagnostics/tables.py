"""CSV that a spreadsheet shows as it was written."""

import csv
import math
from collections.abc import Iterable, Sequence
from io import StringIO

_STARTS_A_FORMULA = tuple("=+-@\t\r")


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """With the byte order mark by which Excel knows UTF-8. NaN is an empty cell."""
    text = StringIO()
    table = csv.writer(text)
    table.writerow(header)
    table.writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode("utf-8-sig", "backslashreplace")


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.9g}"
    return f"'{value}" if isinstance(value, str) and value.startswith(_STARTS_A_FORMULA) else value
