import dask.array as da
import numpy as np
import pytest

import napari_patchwise as pw
from napari_patchwise.gui import open_widget
from napari_patchwise.gui.controls import NumberEdit, typed_numbers
from napari_patchwise.io import open_image


def test_typed_noise_reaches_the_algorithm_unchanged(widget, run, qtbot):
    form = widget.setup.noise
    form.mode.native.setCurrentText("Typed σ")
    assert run(widget) == []
    assert "Type a value for σ" in widget.runner.status.text()
    for text, sigma in [("2500", 2500), ("0.00002", 0.00002)]:
        form.fields["sigma"].native.clear()
        qtbot.keyClicks(form.fields["sigma"].native, text)
        recipe = pw.Recipe.model_validate(run(widget)[0].metadata["recipe"])
        assert recipe.resolved[0].noise == (pw.NoiseModel.gaussian(sigma),)
    form.mode.native.setCurrentText("Camera values")
    for name, text in {"gain": "2 4", "offset": "100", "read_noise": "1,5"}.items():
        form.fields[name].native.setText(text)
    assert form.noise() == [pw.NoiseModel.poisson_gaussian(gain, 100, 1.5) for gain in (2, 4)]
    assert run(widget) == []
    assert "1 channel" in widget.runner.status.text()


@pytest.mark.parametrize(
    ("text", "expected"),
    [(" 2e-5 ", [2e-5]), ("0,125", [0.125]), ("3, 4; 5", [3, 4, 5]), ("", [])],
)
def test_numbers_as_people_type_them(text, expected):
    assert typed_numbers(text, "σ") == expected


@pytest.mark.parametrize(("text", "cause"), [("2,500", "as 2500 or as 2.500"), ("x", "not a")])
def test_unclear_numbers_are_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        typed_numbers(text, "σ")


def test_a_rounded_number_keeps_its_digits_until_it_is_edited(qtbot):
    edit = NumberEdit("Z")
    edit.set_value(1 / 3, digits=4)
    assert (edit.text(), edit.value()) == ("0.3333", 1 / 3)
    edit.clear()
    qtbot.keyClicks(edit, "0.3333")
    assert edit.value() == 0.3333


def test_bad_settings_and_axes_name_their_cause(widget, run):
    widget.setup.settings.fields["search_size"].widget.native.setValue(8)
    assert run(widget) == []
    assert widget.runner.status.text().startswith("Search size: a centred window has an odd width")
    widget.setup.settings.set_method(pw.NLMeans())
    widget.setup.axes.letters.setText("ZYX")
    assert "one letter for each axis" in widget.setup.axes.hint.text()
    assert run(widget) == []
    widget.setup.axes.letters.setText("yx")
    assert run(widget)


def test_an_unnamed_axis_is_a_plain_guess_with_a_choice(viewer, noisy_step):
    viewer.add_image(noisy_step(12, 32, 32))
    setup = open_widget(viewer, pw.NLMeans).setup
    assert "Q 12 × Y 32 × X 32, a guess" in setup.axes.hint.text()
    choices = [("In 3D", "ZYX", "ZYX"), ("Across time", "TYX", "TYX")]
    for choice, axes, span in [*choices, ("Plane by plane", "TYX", "YX"), choices[0]]:
        setup.axes.span.setCurrentText(choice)
        assert (setup.job().recipe.axes, setup.job().recipe.span) == (axes, span)
    for axis, size in zip("ZYX", ["0.3", "0.1", "0.1"], strict=True):
        setup.axes.voxel[axis].setText(size)
    assert (setup.job().recipe.spacing, setup.job().stack.unit) == (
        {"Z": 0.3, "Y": 0.1, "X": 0.1},
        "µm",
    )
    viewer.layers[0].axis_labels = ("c", "y", "x")
    assert setup.axes.letters.text() == "CYX"


def test_selected_layers_run_in_one_go_and_again(viewer, noisy_step, run):
    image = noisy_step(2, 48, 48) * [[[1]], [[5]]]
    names = ["<b>dna</b>", "actin"]
    channels = viewer.add_image(image, channel_axis=0, name=names)
    widget = open_widget(viewer, pw.NLMeans)
    viewer.layers.select_all()
    assert widget.setup.input.together.text() == "All 2 selected layers"
    for name, channel, layer in zip(names, image, run(widget)[::2], strict=True):
        assert layer.name == f"{name} NL-Means"
        np.testing.assert_array_equal(layer.data, pw.denoise(channel, pw.NLMeans()).image)
    assert [job.layer for job in widget.setup.jobs()] == channels
    viewer.layers.selection.active = channels[0]
    channels[0].name = "renamed"
    assert [job.name for job in widget.setup.jobs()] == ["renamed"]
    assert widget.setup.input.choice.currentText() == "renamed"


def test_a_plane_or_a_rectangle_gets_the_pixels_of_a_full_run(viewer, noisy_step, run):
    image = noisy_step(6, 48, 48)
    source = viewer.add_image(image, axis_labels=("z", "y", "x"), scale=(2, 1, 1))
    widget = open_widget(viewer, pw.NLMeans)
    full = run(widget)[0].data
    viewer.dims.set_current_step(0, 4)
    viewer.add_shapes([np.array([[10, 20], [30, 40]])], shape_type="rectangle")
    scopes = {"The current plane": np.s_[4:5, 0:48, 0:48]}
    for scope, region in (scopes | {"The drawn rectangle": np.s_[0:6, 10:31, 20:41]}).items():
        widget.setup.scope.setCurrentText(scope)
        part = run(widget)[0]
        np.testing.assert_allclose(part.data, full[region], atol=0.01)
        corner = [span.start for span in region]
        np.testing.assert_allclose(part.data_to_world((0, 0, 0)), source.data_to_world(corner))


def test_a_lazy_layer_is_written_where_the_form_says(widget, viewer, noisy_step, run, home):
    field = widget.setup.destination
    assert field.native.isHidden()
    image = noisy_step(9, 48, 48)
    viewer.add_image(da.from_array(image, 16), name="lazy")
    assert not field.native.isHidden()
    assert field.value == home / "napari-patchwise" / "lazy_NL-Means.ome.zarr"
    field.value = home / "elsewhere.tif"
    assert run(widget) == []
    assert ".zarr" in widget.runner.status.text()
    field.value = path = home / "chosen" / "out.ome.zarr"
    denoised = run(widget)[0]
    np.testing.assert_allclose(denoised.data, pw.denoise(image, pw.NLMeans()).image, atol=0.01)
    np.testing.assert_array_equal(open_image(path).pyramid()[0], denoised.data)
    assert field.value.parent == path.parent
    assert not field.value.exists()


def test_camera_hot_pixels_and_strength_reach_a_movies_run(
    viewer, noisy_step, settle, run, tmp_path
):
    movie = noisy_step(12, 64, 64)
    camera = pw.Camera(offset=np.random.default_rng(0).normal(100, 1, (64, 64)))
    camera.save(tmp_path / "camera.npz")
    viewer.add_image(movie, name="movie")
    widget = open_widget(viewer, pw.Auto)
    widget.setup.camera.file.setText(str(tmp_path / "camera.npz"))
    widget.setup.camera.removes.click()
    widget.setup.strength.setValue(0.8)
    settle(widget)
    assert widget.forecast.note.text().startswith("Expect")
    run(widget)
    expected = pw.denoise(movie, camera=camera, hot_pixels="remove", strength=0.8).image
    np.testing.assert_allclose(viewer.layers["movie Auto"].data, expected, atol=1e-2)
