"""A read-only table that asks only for the rows in view."""

from collections.abc import Callable, Sequence
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QHeaderView, QTableView

from napari_patchwise.gui.controls import TINTS, rich_text

_ROOT = QModelIndex()
_ROWS_TO_FIT = 40
_WIDEST_COLUMN_IN_LETTERS = 45


class _Rows(QAbstractTableModel):
    header: Sequence[str] = ()
    count = 0
    row: Callable[[int], Sequence[Any]]
    tone: Callable[[int], str | None]

    def rowCount(self, parent: Any = _ROOT) -> int:
        return self.count

    def columnCount(self, parent: Any = _ROOT) -> int:
        return len(self.header)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        is_heading = (
            orientation == Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole
        )
        return self.header[section] if is_heading else None

    def data(self, index: Any, role: int = 0) -> Any:
        if role == Qt.ItemDataRole.BackgroundRole:
            return QColor(*TINTS[tone]) if (tone := self.tone(index.row())) else None
        if role not in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole):
            return None
        value = self.row(index.row())[index.column()]
        text = f"{value:.5g}" if isinstance(value, float) else str(value)
        return text if role == Qt.ItemDataRole.DisplayRole else rich_text(text)


class Table(QTableView):
    def __init__(self) -> None:
        super().__init__()
        self.rows = _Rows(self)
        self.setModel(self.rows)
        self.setWordWrap(False)
        down, self._across = (
            QHeaderView(Qt.Orientation.Vertical),
            QHeaderView(Qt.Orientation.Horizontal),
        )
        self.setVerticalHeader(down)
        self.setHorizontalHeader(self._across)
        down.setDefaultSectionSize(self.fontMetrics().height() + 4)
        down.hide()
        self._across.setStretchLastSection(True)
        self._across.setResizeContentsPrecision(_ROWS_TO_FIT)

    def show_rows(
        self,
        header: Sequence[str],
        count: int,
        row: Callable[[int], Sequence[Any]],
        tone: Callable[[int], str | None] = lambda _: None,
    ) -> None:
        rows, is_new = self.rows, list(header) != list(self.rows.header) or not self.rows.count
        rows.beginResetModel()
        rows.header, rows.count, rows.row, rows.tone = header, count, row, tone
        rows.endResetModel()
        widest = _WIDEST_COLUMN_IN_LETTERS * self.fontMetrics().averageCharWidth()
        for column in range(len(header)) if is_new else ():
            self.resizeColumnToContents(column)
            self.setColumnWidth(column, min(self.columnWidth(column), widest))
