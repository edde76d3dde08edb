import numpy as np
import pytest

import napari_patchwise as pw
from napari_patchwise.viewer import denoise_layer, strength

METHOD = pw.Auto(effort="fast", error_map=True)
CAMERA = pw.NoiseModel.poisson_gaussian(0.5, 0, 8)


@pytest.mark.parametrize("held", ["small", "large", "streamed"])
def test_another_strength_gives_the_layers_of_a_run_at_it(
    viewer, noisy_step, tmp_path, monkeypatch, held
):
    if held == "large":
        monkeypatch.setattr(strength, "_MOST_BLENDED_AT_ONCE", 0)
    image, output = noisy_step(), tmp_path / "out.zarr" if held == "streamed" else None
    layers = denoise_layer(
        viewer, viewer.add_image(image), METHOD, noise=CAMERA, strength=0.8, output=output
    )
    for share in (0.3, 1, 0.8):
        strength.set_strength(viewer, layers[0], share)
        run = pw.denoise(image, METHOD, noise=CAMERA, strength=share)
        for layer, expected in zip(
            layers, (run.image, run.residual, run.maps["error"]), strict=True
        ):
            np.testing.assert_allclose(layer.data, expected, atol=0.02)
            assert pw.Recipe.model_validate(layer.metadata["recipe"]).strength == share


def test_a_run_at_strength_zero_has_nothing_to_scale(viewer, noisy_step):
    result, _ = denoise_layer(viewer, viewer.add_image(noisy_step()), pw.Gaussian(), strength=0)
    with pytest.raises(ValueError, match="Run again"):
        strength.set_strength(viewer, result, 1)
