"""The table and the page of thumbnails that a batch leaves beside its outputs."""

import json
from contextlib import suppress
from dataclasses import astuple, fields, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Self

from napari_patchwise.core.archives import written_whole
from napari_patchwise.core.errors import Wording, in_python
from napari_patchwise.diagnostics.tables import csv_pieces
from napari_patchwise.io.batch.outcome import Outcome
from napari_patchwise.io.batch.plan import names_one_file
from napari_patchwise.io.batch.report_page import page_bytes
from napari_patchwise.io.batch.rows import Row, flag_unusual, rows_of
from napari_patchwise.io.paths import REPORT, PathArgument


class Report:
    """Gathers the outcomes of a batch, and leaves a table and a page of thumbnails in its folder.

    They are written when the ``with`` block ends, also after an interruption. An earlier report is
    never replaced: one that differs gets the next number.

    Parameters
    ----------
    output : str or Path
        As given to `denoise_files`. One image, and a batch with no output, get no report.
    wording : callable, optional
        How the command or the window words a remedy.

    Attributes
    ----------
    table, page : Path or None
        The CSV and the HTML file, once they are written.
    summary : str
        How many inputs need a look, in one sentence.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_patchwise as pw
    >>> from napari_patchwise import io
    >>> io.write_image("raw/a.tif", io.Stack(np.random.default_rng(0).poisson(20, (32, 32)), "YX"))
    >>> with io.Report("denoised") as report:
    ...     _ = io.denoise_files(pw.Recipe(method=pw.Auto()), "raw", "denoised", report=report.add)
    >>> report.table.name, report.page.name
    ('patchwise-report.csv', 'patchwise-report.html')
    """

    def __init__(self, output: PathArgument, wording: Wording = in_python) -> None:
        self._folder, self._wording = Path(output), wording
        self._is_wanted = not names_one_file(self._folder)
        self._journal = self._folder / f".{REPORT}.jsonl"
        self.rows: list[Row] = []
        self.table: Path | None = None
        self.page: Path | None = None
        self.summary = ""

    def add(self, outcome: Outcome) -> None:
        """Take an outcome. What was found in an image is kept, for a later run that skips it."""
        rows = rows_of(outcome, self._wording)
        if self._is_wanted and outcome.status == "written":
            line = json.dumps([outcome.request, [astuple(row) for row in rows]])
            with self._journal.open("a", encoding="ascii") as journal:
                journal.write(f"\n{line}")  # first, in case a kill cut the last line short
        elif self._is_wanted and outcome.request:
            earlier = self._earlier.get(outcome.request, rows)
            rows = [replace(row, file=rows[0].file, output=rows[0].output) for row in earlier]
        self.rows += rows

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        flag_unusual(self.rows)
        files, doubtful = (
            {row.file for row in self.rows if row.alarm >= least and row.status != "skipped"}
            for least in (0, 1)
        )
        self.summary = f"{len(doubtful)} of {len(files)} images need a look."
        if not (self._is_wanted and any(row.status == "done" for row in self.rows)):
            return
        header = [own.name for own in fields(Row) if own.name != "thumbnail"]
        columns = [[getattr(row, name) for row in self.rows] for name in header]
        table = b"".join(csv_pieces(header, [columns]))
        contents = {"csv": table, "html": page_bytes(self.rows, self.summary)}
        for number in count(1):
            stem = REPORT + f"-{number}" * (number > 1)
            paths = {self._folder / f"{stem}.{kind}": own for kind, own in contents.items()}
            if all(not path.exists() or path.read_bytes() == own for path, own in paths.items()):
                break
        for path, content in paths.items():
            if not path.exists():
                with written_whole(path, overwrite=False) as partial:
                    partial.write_bytes(content)
        self.table, self.page = paths

    @cached_property
    def _earlier(self) -> dict[str, list[Row]]:
        found = {}
        for line in self._journal.read_bytes().splitlines() if self._journal.exists() else ():
            with suppress(ValueError, TypeError):
                request, rows = json.loads(line)
                found[request] = [Row(*row) for row in rows]
        return found
