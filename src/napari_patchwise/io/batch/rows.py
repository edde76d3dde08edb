"""What a batch's report says of each channel of each input."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from statistics import median

from napari_patchwise.core.errors import Wording, explain
from napari_patchwise.diagnostics.verdict import FINDINGS
from napari_patchwise.io.batch.outcome import Outcome

# Half or twice the usual σ is a quarter or four times the light: more than specimens differ by.
_UNUSUAL = 2
_FEWEST_TO_COMPARE = 3


@dataclass
class Row:
    """The fields are the table's columns."""

    file: str
    status: str
    """"done", by this run or an earlier one; "skipped" or "failed"."""
    output: str
    note: str
    """The cause of a failure or a skip, warnings, and how the image stands out from the others."""
    channel: str = ""
    sigma: float | None = None
    finding: str = ""
    verdict: str = ""
    noise: str = ""
    thumbnail: str = ""
    """A JPEG in base64."""

    @property
    def alarm(self) -> int:
        """0 if all is well, and more the sooner it should be looked at."""
        if self.status != "done":
            return 2 * len(FINDINGS) * (self.status == "failed")
        doubt = 1 + FINDINGS.index(self.finding) if self.finding not in ("", "noise only") else 0
        return doubt + len(FINDINGS) * bool(self.note)


def rows_of(outcome: Outcome, wording: Wording) -> list[Row]:
    is_done = bool(outcome.request)
    cause = explain(outcome.error, wording) if outcome.error else outcome.cause
    row = Row(
        outcome.source,
        "done" if is_done else outcome.status,
        str(outcome.output) if is_done else "",
        " ".join(outcome.warnings if is_done else (cause, *outcome.warnings)),
    )
    count = len(outcome.noise)
    numbers = [str(channel) if count > 1 else "" for channel in range(count)]
    names = outcome.channel_names if len(outcome.channel_names) == count else numbers
    channels = zip_longest(names, outcome.noise, outcome.evidence, outcome.thumbnails)
    return [
        replace(
            row,
            channel=name,
            sigma=float(f"{model.sigma:.4g}"),
            finding=evidence.finding,
            verdict=evidence.verdict,
            noise=model.describe(),
            thumbnail=b64encode(thumbnail or b"").decode(),
        )
        for name, model, evidence, thumbnail in channels
    ] or [row]


def flag_unusual(rows: Sequence[Row]) -> None:
    """Note where σ is far from that of the same channel in the other images."""
    by_channel = defaultdict(list)
    for row in rows:
        if row.sigma is not None:
            by_channel[row.channel].append((row, row.sigma))
    for alike in by_channel.values():
        usual = median(sigma for _, sigma in alike)
        for row, sigma in alike if len(alike) >= _FEWEST_TO_COMPARE and usual else ():
            if not 1 / _UNUSUAL < sigma / usual < _UNUSUAL:
                words = f"Its noise is {sigma / usual:.2g} times the batch's median."
                row.note = f"{row.note} {words}".strip()
