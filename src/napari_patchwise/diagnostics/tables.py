"""CSV that a spreadsheet shows as it was written."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from io import StringIO
from typing import Any

import numpy as np

_STARTS_A_FORMULA = tuple("=+-@\t\r")


def csv_pieces(header: Sequence[str], blocks: Iterable[Sequence[Any]]) -> Iterator[bytes]:
    """A block has the columns of some rows: arrays of numbers, where NaN is empty, or lists."""
    yield "\N{BYTE ORDER MARK}".encode() + _encoded([header])  # by which Excel knows UTF-8
    for columns in blocks:
        yield _encoded(zip(*map(_cells, columns), strict=True))


def _encoded(rows: Iterable[Sequence[Any]]) -> bytes:
    text = StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode("utf-8", "backslashreplace")


def _cells(column: Any) -> list[Any]:
    if not isinstance(column, np.ndarray):
        return [
            f"'{own}" if isinstance(own, str) and own.startswith(_STARTS_A_FORMULA) else own
            for own in column
        ]
    if column.dtype.kind != "f":
        return column.tolist()
    return [f"{own:.9g}" if own == own else "" for own in column.tolist()]
