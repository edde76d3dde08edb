import numpy as np
import pytest
from napari.layers import Image

from napari_patchwise.viewer.geometry import (
    current_plane,
    drawn_rectangle,
    pixel_at,
    placement,
    visible_region,
)


@pytest.mark.filterwarnings("ignore:Non-orthogonal slicing")
@pytest.mark.parametrize("seed", range(10))
def test_a_crop_lies_on_the_same_world_points(seed):
    random = np.random.default_rng(seed)
    affine = np.eye(4)
    affine[:3] += random.uniform(-0.2, 0.2, (3, 4))
    source = Image(
        np.zeros((6, 20, 30)),
        scale=random.uniform(0.1, 3, 3) * random.choice([-1, 1], 3),
        translate=random.normal(size=3),
        rotate=random.uniform(0, 360),
        shear=random.uniform(-0.3, 0.3, 3),
        affine=affine,
    )
    start = random.integers(0, 5, 3)
    region = tuple(slice(first, first + 2) for first in start)
    crop = Image(source.data[region], **placement(source, region))
    np.testing.assert_allclose(crop.data_to_world((1, 1, 1)), source.data_to_world(start + 1))


def look_at(viewer, centre, width):
    viewer.canvas.size = (600, 600)
    viewer.scene.camera.center, viewer.scene.camera.zoom = centre, 600 / width


def test_the_view_follows_camera_sliders_and_scale(viewer):
    layer = viewer.add_image(np.zeros((9, 200, 300)), scale=(3, 2, 2), translate=(0, 10, 0))
    viewer.dims.set_current_step(0, 4)
    look_at(viewer, (0, 110, 200), 40)
    assert visible_region(viewer, layer, 100) == np.s_[4:5, 40:61, 90:111]
    assert visible_region(viewer, layer, 11) == np.s_[4:5, 45:56, 95:106]
    assert current_plane(viewer, layer) == np.s_[4:5, 0:200, 0:300]
    assert pixel_at(viewer, layer, (12, 110, 200)) == (4, 50, 100)
    assert pixel_at(viewer, layer, (12, 0, 200)) is None
    look_at(viewer, (0, -500, 0), 40)
    with pytest.raises(ValueError, match="out of view"):
        visible_region(viewer, layer, 100)
    viewer.dims.ndisplay = 3
    assert visible_region(viewer, layer, 1000) == np.s_[4:5, 0:200, 0:300]


def test_rolled_axes_and_layers_of_fewer_dimensions(viewer):
    volume = viewer.add_image(np.zeros((9, 20, 30)))
    colour = viewer.add_image(np.zeros((20, 30, 3)), rgb=True)
    assert current_plane(viewer, colour) == np.s_[0:20, 0:30, 0:3]
    viewer.dims.order = (1, 0, 2)
    viewer.dims.set_current_step(1, 7)
    assert current_plane(viewer, volume) == np.s_[0:9, 7:8, 0:30]


def test_layers_in_other_units(viewer):
    layers = [
        viewer.add_image(np.zeros((9, 20, 30)), scale=(step,) * 3, units=(unit,) * 3)
        for step, unit in [(1, "µm"), (1000, "nm")]
    ]
    viewer.dims.set_current_step(0, 6)
    assert [current_plane(viewer, layer)[0] for layer in layers] == [slice(6, 7)] * 2


def test_a_rectangle_reaches_through_all_planes(viewer):
    layer = viewer.add_image(np.zeros((9, 40, 50)), scale=(1, 2, 2))
    with pytest.raises(ValueError, match="Draw a rectangle"):
        drawn_rectangle(viewer, layer)
    viewer.add_shapes([np.array([[9, 19], [29, 400]])], shape_type="rectangle")
    assert drawn_rectangle(viewer, layer) == np.s_[0:9, 5:15, 10:50]
