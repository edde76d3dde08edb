import numpy as np
import pytest

import napari_patchwise as pw
from napari_patchwise import figures
from napari_patchwise.diagnostics.residual import examine
from napari_patchwise.methods.hdmi.mixture import Mixture
from napari_patchwise.pipeline.fitted import LocalKernel
from napari_patchwise.pipeline.measure import measure_channels
from napari_patchwise.pipeline.mixture_view import MixtureView

LAYOUTS = {"YX": (48, 48), "ZYX": (6, 32, 32), "YXS": (48, 48, 3)}


def drawn(figure):
    figure.canvas.draw()
    return {plot.get_label(): plot for plot in figure.axes}


@pytest.mark.parametrize("shape", [(128, 128), (4, 4)])
def test_the_noise_figure_shows_the_model(noisy_step, shape):
    (measured,) = measure_channels(noisy_step(*shape))
    plots = drawn(figures.noise_figure(measured))
    if shape == (4, 4):
        assert "too small" in plots["variance"].texts[0].get_text()
    else:
        np.testing.assert_allclose(plots["variance"].lines[-1].get_ydata(), 400, rtol=0.15)


def test_the_evidence_figure_shows_both_autocorrelations(noisy_step):
    (evidence,) = examine(pw.denoise(noisy_step(), pw.Gaussian()))
    plots = drawn(figures.evidence_figure(evidence))
    np.testing.assert_array_equal(plots["found"].images[0].get_array(), evidence.autocorrelation)
    assert plots["pure"].images[0].get_array().sum() == pytest.approx(1, abs=0.5)


@pytest.mark.parametrize(("axes", "shape"), LAYOUTS.items())
def test_the_kernel_figure_shows_one_plane_of_weights(noisy_step, axes, shape):
    image = noisy_step(*shape)
    kernel = pw.fit(image, pw.NLMeans(search_size=9), axes=axes).local_kernel(
        image, [n // 2 for n in shape]
    )
    weights = drawn(figures.kernel_figure(image, kernel, axes))["weights"].images[0].get_array()
    assert weights.shape == (9, 9)
    assert 1 / 5 <= weights.sum() < 1.001


def test_negative_weights_have_colours_of_their_own():
    kernel = LocalKernel(np.float32([[0.9, 0.3], [-0.2, 0]]), np.s_[0:2, 0:2])
    shown = drawn(figures.kernel_figure(np.ones((2, 2)), kernel))["weights"].images[0]
    (_, positive), (negative, zero) = shown.to_rgba(kernel.weights)
    assert positive[0] > positive[2]
    assert negative[2] > negative[0]
    assert zero[:3].sum() < min(positive[:3].sum(), negative[:3].sum())


@pytest.mark.parametrize(("axes", "shape"), LAYOUTS.items())
def test_every_group_can_be_drawn(noisy_step, axes, shape):
    method = pw.HDMI(groups=3, patch_size=4, select_sigma=True)
    mixture = pw.fit(noisy_step(*shape), method, axes=axes).mixture()
    for cluster, dimension in enumerate(mixture.dimensions, 1):
        _, kept, _ = drawn(figures.group_figure(mixture, cluster))["spectrum"].lines
        np.testing.assert_array_equal(kept.get_ydata(), mixture.eigenvalues(cluster)[:dimension])
    plots = drawn(figures.learning_figure(mixture))
    np.testing.assert_array_equal(plots["em"].lines[0].get_ydata(), mixture.log_likelihoods)
    assert len(plots["bic"].lines[0].get_xdata()) == len(mixture.bic_curve)


def test_alike_groups_get_alike_colours():
    """Two flat dark groups, two flat bright ones, and a dark one that varies."""
    mixture = Mixture(
        shares=np.full(5, 0.2),
        means=np.outer([0, 0.3, 40, 40.3, 0], np.ones(4)),
        eigenvalues=np.array([[1, 1, 1, 1]] * 4 + [[900, 1, 1, 1]], float),
        dimensions=np.array([0, 0, 0, 0, 1]),
        bases=np.array([[0.5, -0.5, 0.5, -0.5]], np.float32),
        whitening=np.eye(4),
        sigma=1.0,
    )
    colours = MixtureView(None, mixture, (1, 2, 2)).colours
    apart = np.linalg.norm(colours[:, None] - colours, axis=-1)
    assert 3 * max(apart[0, 1], apart[2, 3]) < min(apart[0, 2], apart[0, 4], apart[2, 4])
    assert colours[2].sum() > colours[0].sum()


def test_the_scale_bar_has_the_length_that_it_says(noisy_step):
    raw = noisy_step(60, 90)
    plot = figures.paper_figure(raw, raw / 2, pixel_size=0.1, inset=(20, 30)).axes[0]
    assert plot.texts[0].get_text() == "2 µm"
    assert np.ptp(plot.lines[0].get_xdata()) == pytest.approx(20 / 90)
    whole, inset = (own.images[0].get_array() for own in (plot, *plot.child_axes))
    np.testing.assert_array_equal(inset, whole[16:24, 26:34])
