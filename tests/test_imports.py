"""Imports point one way, also those inside functions and those for type checkers."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "src/napari_patchwise"
LAYERS = [
    *("core", "kernels", "noise", "methods", "pipeline", "diagnostics"),
    *("io", "figures", "viewer", "gui", "cli", "__main__"),
]
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py"
}


def imported_by(module):
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name.removeprefix("napari_patchwise.") for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("napari_patchwise"):
            source = node.module.split(".")[1:]
            for alias in node.names:
                inner = ".".join([*source, alias.name])
                found.add(inner if inner in MODULES else ".".join(source))
    return found & set(MODULES) - {module}


GRAPH = {module: imported_by(module) for module in MODULES}


def test_no_module_imports_from_a_later_layer():
    def layer(module):
        return LAYERS.index(module.split(".")[0])

    assert not [(own, other) for own in GRAPH for other in GRAPH[own] if layer(other) > layer(own)]


def test_imports_form_no_circle():
    assert set(TopologicalSorter(GRAPH).static_order()) == set(MODULES)
