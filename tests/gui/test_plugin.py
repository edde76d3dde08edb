import subprocess
import sys
from pathlib import Path

import napari
import numpy as np
import pytest
from npe2 import PluginManifest
from qtpy.QtWidgets import QAbstractSpinBox, QScrollArea

import napari_patchwise as pw
from napari_patchwise.gui import launch, open_widget
from napari_patchwise.methods import METHODS

MANIFEST = Path(__file__).parents[2] / "napari.yaml"


def test_the_manifest_is_valid_and_lists_every_method():
    command = [sys.executable, "-X", "utf8", "-m", "npe2", "validate", "--imports", MANIFEST]
    output = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert "valid!" in output.stdout, output
    offered = PluginManifest.from_file(MANIFEST).contributions
    assert [w.display_name for w in offered.widgets] == [m.title for m in METHODS.values()]
    in_menu = [item.command for item in offered.menus["napari/layers/filter"]]
    assert in_menu == [widget.command for widget in offered.widgets]


def test_every_widget_runs_fits_a_small_screen_and_explains_its_settings(viewer, noisy_step, run):
    image = noisy_step()
    viewer.add_image(image, name="cells")
    for method in METHODS.values():
        widget = open_widget(viewer, method)
        settings = widget.setup.settings
        assert settings.method() == method()
        for name, field in settings.fields.items():
            declared = method.model_fields[name]
            assert declared.description.split()[0] in field.widget.native.toolTip()
            expert = (declared.json_schema_extra or {}).get("expert", False)
            assert field.widget.native.isHidden() == expert
            if isinstance(field.widget.native, QAbstractSpinBox) and declared.default is None:
                assert field.widget.native.text() == "automatic"
        assert widget.runner.run_button.text() == "Run"
        denoised = run(widget)[0]
        assert denoised.name == f"cells {method.title}"
        expected = pw.denoise(image, method()).image
        np.testing.assert_array_equal(denoised.data, expected, err_msg=method.title)
        settings.expert.native.click()
        assert not settings.seed.native.isHidden()
        for area in widget.findChildren(QScrollArea):
            assert area.widget().minimumSizeHint().width() < widget.width() < 480
    window = viewer.window._qt_window.minimumSizeHint()
    assert window.width() <= 1366
    assert window.height() <= 740


def test_launch_opens_the_sample_with_the_default_widget(viewer, monkeypatch, settle):
    monkeypatch.setattr(napari, "Viewer", lambda: viewer)
    monkeypatch.setattr(napari, "run", lambda: None)
    launch()
    (widget,) = viewer.window.dock_widgets.values()
    assert widget.method_type is pw.Auto
    assert [layer.name for layer in viewer.layers] == ["cells truth", "cells"]
    assert (widget.setup.job().name, widget.setup.job().recipe.span) == ("cells", "ZYX")
    settle(widget)
    assert "8.00 MiB" in widget.forecast.note.text()


def test_a_method_has_one_dock_however_it_was_opened(viewer):
    _, by_napari = viewer.window.add_plugin_dock_widget("napari-patchwise", "Gaussian")
    assert open_widget(viewer, pw.Gaussian) is by_napari
    name_in_menus = f"Bilateral ({PluginManifest.from_file(MANIFEST).display_name})"
    assert open_widget(viewer, pw.Bilateral) is viewer.window.dock_widgets[name_in_menus]


def test_launch_with_no_display_says_so(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(OSError, match="no display"):
        launch()


def test_what_napari_imports_on_its_main_thread_is_light():
    code = "import sys, napari_patchwise.gui.entry, napari_patchwise.viewer.sample"
    modules = subprocess.check_output([sys.executable, "-c", f"{code}; print(*sys.modules)"])
    assert b"napari_patchwise.methods" not in modules.split()


def test_an_empty_viewer_compiles_and_says_what_to_do(viewer, monkeypatch, settle, run):
    warmed = []
    monkeypatch.setattr("napari_patchwise.gui.forecast.warm_up", lambda own, _: warmed.append(own))
    widget = open_widget(viewer, pw.NLMeans)
    settle(widget)
    assert warmed == [pw.NLMeans()]
    assert run(widget) == []
    assert "Open an image" in widget.runner.status.text()
