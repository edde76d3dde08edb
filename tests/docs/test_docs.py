"""The manual's examples run, its links lead somewhere, and its reference is current."""

import doctest
import re
import runpy
from pathlib import Path
from urllib.parse import unquote

import pytest

import napari_patchwise as pw
from napari_patchwise import figures, io, viewer
from napari_patchwise.pipeline.measure import measure_channels
from napari_patchwise.viewer import sample

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def examples(page):
    """Each Python block, padded so that a traceback gives its line in the page."""
    text = page.read_text("utf-8")
    blocks = (block for block in FENCED.finditer(text) if block[1] == "python")
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in blocks]


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, home, monkeypatch):
    monkeypatch.chdir(home)
    namespace = {"__name__": "__main__"}
    for example in examples(page):
        exec(compile(example, page, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    broken = []
    for link in re.findall(r'(?:\]\(|<img src=")(?!\w+:)([^)"\s]+)', text):
        name, _, anchor = unquote(link).partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_tables_of_settings_are_current():
    script = runpy.run_path(str(ROOT / "docs/settings_tables.py"))
    page = script["PAGE"].read_text("utf-8")
    assert page == script["with_current_tables"](page), "Run python docs/settings_tables.py"


def test_the_reference_lists_every_public_name():
    page = (ROOT / "docs/reference.md").read_text("utf-8")
    names = [f"pw.{name}" for name in pw.__all__] + [f"io.{name}" for name in io.__all__]
    assert not [name for name in names if not re.search(rf"`{name}\b", page)]


PUBLIC = [
    *(getattr(module, name) for module in (pw, io, viewer) for name in module.__all__),
    *(own for name, own in vars(figures).items() if name.endswith("_figure") and name[0] != "_"),
    measure_channels,
    sample.cells,
    sample.neurons,
]


@pytest.mark.parametrize("public", list(filter(callable, PUBLIC)), ids=lambda own: own.__name__)
def test_each_public_name_has_an_example_that_runs(public, home, monkeypatch):
    monkeypatch.chdir(home)
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(public, globs={}):
        runner.run(test)
    assert runner.tries
    assert not runner.failures
