"""Auto uses time by default, so what it does to events, cuts and means is a promise."""

import numpy as np
import pytest
from quality.movies import SIDE, calcium, discs, gain_db, moved, recorded, spots, still, traces
from quality.scenes import specimen
from scipy.ndimage import gaussian_filter

import napari_patchwise as pw


@pytest.fixture(params=["fast", "balanced"])
def auto(request):
    return pw.Auto(effort=request.param)


def run(raw, method=None, **options):
    return pw.denoise(raw, method, **{"axes": "TYX"} | options).image


def neurons(frames=300):
    masks = discs(4, 5)
    spikes, brightness = calcium(frames, len(masks))
    return 0.7 + np.tensordot(2 * brightness, masks, 1), masks, spikes


def shaken(frames=30):
    shifts = np.random.default_rng(1).normal((0.3, -0.2), 0.7, (frames, 2)).cumsum(axis=0)
    return moved(still(frames, 96), shifts)[:, 16:-16, 16:-16], shifts


SCENES = {
    "still": lambda: still(30),
    "shaken": lambda: shaken()[0],
    "neurons": lambda: neurons()[0],
}
# The gain on the raw movie in dB, for "fast", "balanced" and "best".
MEASURED = {
    "still": (19.35, 19.73, 19.84),
    "shaken": (17.49, 17.69, 17.73),
    "neurons": (21.35, 22.95, 23.36),
}


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("effort", ["fast", "balanced", "best"])
def test_floors(scene, effort):
    raw, truth = recorded(SCENES[scene]())
    measured = MEASURED[scene][["fast", "balanced", "best"].index(effort)]
    assert gain_db(run(raw, pw.Auto(effort=effort)), raw, truth) > measured - 0.1


@pytest.mark.parametrize("moves", [False, True], ids=["flashes", "diffusing"])
def test_spots_keep_their_light_in_their_own_frames(auto, moves):
    rng, back = np.random.default_rng(0), still(60, 96) / 2
    places = rng.uniform(8, 88, (60, 6, 2))
    if moves:
        places = 8 + (places[0] + rng.normal(0, 1.5, places.shape).cumsum(axis=0)) % 80
    light = np.array([18 * spots(own, 96) for own in places])
    raw, truth = recorded(back + light)
    error, near = run(raw, auto) - truth, light > 0.9
    total = 2 * light[near].sum()
    assert error[near].sum() / total > -0.05
    for lag in (-2, -1, 1, 2):
        assert abs(np.roll(error, lag, axis=0)[near].sum() / total) < 0.02


def test_crowded_blinking_molecules_are_not_taken_for_correlated_noise(auto):
    rng = np.random.default_rng(0)
    light = np.array([150 * spots(rng.uniform(14, 50, (40, 2)), width=1.1) for _ in range(60)])
    raw, truth = recorded(20 + light)
    result = pw.denoise(raw, auto, axes="TYX")
    assert result.noise[0].is_white
    assert gain_db(result.image, raw, truth) > 3


def test_transients_keep_their_peak_and_do_not_come_early(auto):
    photons, masks, spikes = neurons()
    raw, truth = recorded(photons)
    error = traces(run(raw, auto) - truth, masks)
    frame, cell = np.nonzero(spikes[5:])
    before, last, peak = (error[frame + step, cell].mean() / 4.8 for step in (0, 4, 5))
    assert peak - before > -0.1
    assert last - before < 0.1


def test_one_frame_spikes_at_a_peak_snr_of_five_keep_their_height(auto):
    masks = discs(4, 3)
    spikes = np.random.default_rng(0).random((200, len(masks))) < 0.02
    truth = 100 + 20 * masks.any(axis=0) + 5.0 * np.tensordot(spikes * 1, masks, 1)
    raw = truth + np.random.default_rng(1).normal(size=truth.shape)
    assert traces(run(raw, auto) - truth, masks)[spikes].mean() > -0.5


@pytest.mark.parametrize(("grid", "movies"), [(2, 4), (4, 1)])
def test_independent_cells_do_not_become_correlated(auto, grid, movies):
    """Four cells make only six pairs, whose mean varies by 0.01 from one movie to the next."""
    masks, added = discs(grid, 5), []
    for seed in range(movies):
        raw, truth = recorded(
            0.7 + np.tensordot(2 * calcium(400, grid**2, seed)[1], masks, 1), seed
        )
        found, true = (np.corrcoef(traces(own, masks).T) for own in (run(raw, auto), truth))
        added.append(found - true)
    assert abs(np.mean(added)) < 0.02
    assert np.std(added) < 0.04


def test_small_cells_keep_their_means_and_bleaching_is_kept(auto):
    masks, bleaching = discs(4, 3), np.geomspace(1, 0.4, 200)[:, None, None]
    raw, truth = recorded((2 + 6 * masks.any(axis=0)) * bleaching)
    found = run(raw, auto)
    ours, true = (traces(own - 100, masks).mean(axis=0) for own in (found, truth))
    assert np.abs(ours / true - 1).max() < 0.02
    assert np.polyfit(*(own.mean(axis=(1, 2)) for own in (truth, found)), 1)[0] == pytest.approx(
        1, 0.01
    )


def test_windows_meet_without_a_jump_and_the_ends_are_as_good():
    raw, truth = recorded(still(260, 48))
    error = run(raw, pw.Auto(effort="fast", frames=100)) - truth
    by_frame, steps = (
        np.sqrt((own**2).mean(axis=(1, 2))) for own in (error, np.diff(error, axis=0))
    )
    assert steps.max() < 0.25 * by_frame.mean()
    assert 20 * np.log10(by_frame[[0, -1]].max() / np.median(by_frame)) < 1.5


def test_blocks_meet_without_a_seam():
    raw, truth = recorded(np.tile(still(12, 96), (1, 1, 6))[:, :48])
    fitted = pw.fit(raw, pw.Auto(effort="fast"), axes="TYX")
    seam = fitted.tiling(raw.shape).tile[2]
    steps = np.sqrt((np.diff(fitted.apply(raw).image - truth, axis=2) ** 2).mean(axis=(0, 1)))
    assert seam < 576
    assert steps[seam - 1] < 1.3 * np.median(steps[(seam - 1) % 96 :: 96])


FIRST, SECOND = still(1, 96)[0], still(1, 96, seed=1)[0]
BROKEN = {
    "unrelated": [still(1, 96, seed)[0] * (1 + seed % 3) for seed in range(10)],
    "interleaved": [FIRST, SECOND] * 8,
    "cut": [FIRST] * 8 + [SECOND] * 8,
    "one odd frame": [FIRST] * 8 + [SECOND] + [FIRST] * 7,
    "focus": [FIRST] * 8 + [gaussian_filter(FIRST, 3)] * 8,
}


@pytest.mark.parametrize("kind", BROKEN)
def test_where_time_is_no_help_it_does_no_harm(auto, kind):
    raw, truth = recorded(np.array(BROKEN[kind]))
    found, apart = run(raw, auto), run(raw, auto, span="YX")
    assert gain_db(found, apart, truth, (1, 2)).min() > -0.1
    for frame, other in ((7, 8), (8, 7)):
        towards = truth[other] - truth[frame]
        ghost, usual = (np.vdot((own - truth)[frame], towards) for own in (found, apart))
        assert ghost < max(usual, 0) + 0.02 * np.vdot(towards, towards)


def test_drift_is_measured_to_a_fraction_of_a_pixel():
    photons, shifts = shaken()
    errors = pw.measure_drift(recorded(photons)[0], "TYX") - shifts
    assert errors.std(axis=0).max() < 0.2
    assert not pw.measure_drift(recorded(neurons()[0])[0]).any()
    with pytest.raises(ValueError, match="hold no time"):
        pw.measure_drift(photons, "ZYX")


def test_a_long_drift_is_joined_across_windows():
    shifts = np.linspace(0, 9, 700)[:, None] * (1, -0.5)
    movie = recorded(moved(still(700), shifts))[0]
    assert np.ptp(pw.measure_drift(movie) - shifts, axis=0).max() < 0.6


def test_time_and_depth_together(auto):
    raw, truth = recorded(np.repeat(8 * specimen((8, 48, 48))[None], 16, 0))
    together, apart = (run(raw, auto, axes="TZYX", span=span) for span in (None, "ZYX"))
    assert gain_db(together, apart, truth) > 3


def test_channels_are_joined_on_request_and_a_spot_stays_in_its_band(auto):
    bands = np.exp(-((np.linspace(0, 1, 24)[:, None] - (0.3, 0.7)) ** 2) / 0.05)
    photons = 0.2 + np.tensordot(bands, [still(1, 96, seed)[0] / 2 for seed in (0, 1)], 1)
    light = 25 * spots(np.argwhere(np.ones((6, 6))) * 15.0 + 10, 96)
    photons[9] += light
    gains = np.linspace(1, 3, 24)[:, None, None]
    raw, truth = (own * gains for own in recorded(photons))
    apart = pw.denoise(raw, auto, axes="CYX")
    joined = run(raw, auto, axes="CYX", span="CYX")
    assert apart.recipe.span == "YX"
    assert gain_db(joined, apart.image, truth) > 3
    strays = ((joined - truth) / gains)[:, light > 1].sum(axis=1) / (2 * light[light > 1].sum())
    assert abs(strays[9]) < 0.05
    assert np.delete(strays, 9).max() < 0.02


@pytest.mark.parametrize(
    ("axes", "shape", "span"),
    [
        ("TYX", (2,), "TYX"),
        ("QYX", (9,), "QYX"),
        ("QYX", (8,), "YX"),
        ("TZYX", (3, 2), "TZYX"),
        ("TCYX", (1, 12), "YX"),
    ],
)
def test_the_default_span(axes, shape, span):
    raw = recorded(np.full((*shape, SIDE // 2, SIDE // 2), 5.0))[0]
    assert pw.denoise(raw, axes=axes).recipe.span == span
    assert pw.fit(raw, pw.NLMeans(), axes=axes).recipe.span == "Z" * ("Z" in axes) + "YX"
