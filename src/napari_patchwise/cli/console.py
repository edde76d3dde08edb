"""What a batch shows in the terminal."""

import os
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from napari_patchwise.cli.options import as_flag
from napari_patchwise.core.errors import explain
from napari_patchwise.io.batch.outcome import Outcome

_BAR = "{percentage:3.0f}%|{bar}| {elapsed}, {remaining} left  {desc}"
_ON_SCREEN = {"bar_format": _BAR, "mininterval": 0.2}
_IN_A_LOG = {"bar_format": _BAR + "\n", "mininterval": 30, "maxinterval": 30}


class Console:
    """A progress bar with the time left, under a line for each image."""

    def __init__(self, bar: tqdm, quiet: bool, caught: list[warnings.WarningMessage]) -> None:
        self._bar, self._quiet = bar, quiet
        self._warnings = caught
        self.counts: Counter[str] = Counter()

    @classmethod
    @contextmanager
    def open(cls, quiet: bool) -> Iterator["Console"]:
        style = _ON_SCREEN if sys.stderr.isatty() else _IN_A_LOG
        with (
            tqdm(total=1.0, disable=quiet, miniters=0, smoothing=0.05, **style) as bar,
            warnings.catch_warnings(record=True) as caught,
        ):
            console = cls(bar, quiet, caught)
            warnings.simplefilter("always", UserWarning)
            yield console
        if console.counts.total() > 1 and not quiet:
            summary = ", ".join(f"{count} {status}" for status, count in console.counts.items())
            print(summary, file=sys.stderr)

    def progress(self, fraction: float, stage: str) -> None:
        if not self._quiet:
            self._bar.set_description_str(stage, refresh=False)
            self._bar.update(max(min(fraction, 1) - self._bar.n, 0))

    def report(self, outcome: Outcome) -> None:
        self.counts[outcome.status] += 1
        texts = dict.fromkeys(str(warning.message) for warning in self._warnings)
        for channel, own in enumerate(outcome.evidence):
            if own.finding != "noise only":
                texts[f"channel {channel}: " * (len(outcome.evidence) > 1) + own.verdict] = None
        lines = [f"Warning: {outcome.source}: {text}" for text in texts]
        self._warnings.clear()
        if outcome.status == "failed":
            cause = explain(outcome.error, as_flag) if outcome.error else outcome.cause
            is_named = cause.startswith((outcome.source, os.path.realpath(outcome.source)))
            lines.append(f"Failed: {'' if is_named else f'{outcome.source}: '}{cause}")
        elif not self._quiet:
            result = f"skipped, {outcome.cause}" if outcome.cause else f"wrote {outcome.output}"
            lines.append(f"{outcome.source}: {result}")
        for line in lines:
            (tqdm.write if sys.stderr.isatty() else print)(line, file=sys.stderr)
