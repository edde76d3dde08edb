"""The rows of a batch's report as one HTML page, which needs no other file."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from napari_patchwise.io.batch.rows import Row
from napari_patchwise.io.batch.thumbnails import SIGMAS

# At about 15 kB a row, a page that browsers open at once.
_MOST_ROWS = 3000
_HEAD = """<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><title>Patchwise report</title>
<style>
body { font: 14px sans-serif; margin: 1em }
main { display: grid; grid-template-columns: repeat(auto-fill, 392px); gap: 14px }
figure { margin: 0; padding: 6px; border-radius: 4px; background: #f2f2f2; overflow-wrap: anywhere }
figure.doubtful { background: #ffe9a8 }
figure.failed { background: #ffc4c4 }
img { width: 100%; max-height: 240px; object-fit: contain; image-rendering: pixelated }
</style>
"""


def page_bytes(rows: Sequence[Row], summary: str) -> bytes:
    """The rows that need a look come first."""
    shown = sorted(rows, key=lambda row: (-row.alarm, row.status == "skipped"))[:_MOST_ROWS]
    about = (
        f"Each picture shows the middle plane before, after, and the residual over ±{SIGMAS} σ, "
        "which should look like plain noise. Those that need a look come first."
    )
    if len(shown) < len(rows):
        about += f" The table has {len(rows) - len(shown)} more rows."
    cards = "\n".join(map(_card, shown))
    page = f"{_HEAD}<h1>{escape(summary)}</h1>\n<p>{about}</p>\n<main>\n{cards}\n</main></html>\n"
    return page.encode("utf-8", "backslashreplace")


def _card(row: Row) -> str:
    kind = "failed" if row.status == "failed" else "doubtful" if row.alarm else "fine"
    title = Path(row.file).name + f", channel {row.channel}" * bool(row.channel)
    state = row.status if row.sigma is None else f"σ = {row.sigma:.3g}, {row.finding}"
    words = f"{state}. {row.note} {row.verdict * bool(row.alarm)}"
    picture = f'<img alt="" src="data:image/jpeg;base64,{escape(row.thumbnail)}">'
    return (
        f'<figure class="{kind}" title="{escape(row.file)}">{picture * bool(row.thumbnail)}'
        f"<figcaption><b>{escape(title)}</b><br>{escape(words)}</figcaption></figure>"
    )
