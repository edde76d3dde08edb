import npe2
import pytest
import tifffile
from napari.components import ViewerModel


@pytest.fixture
def viewer():
    """A viewer with no window, and with napari's own readers."""
    npe2.PluginManager.instance().discover()
    return ViewerModel()


@pytest.fixture
def imagej_file(tmp_path, noisy_step):
    path = tmp_path / "hyperstack.tif"
    tifffile.imwrite(
        path,
        noisy_step(2, 5, 2, 32, 40).astype("uint16"),
        imagej=True,
        resolution=(10, 10),
        metadata={"axes": "TZCYX", "spacing": 0.3, "unit": "um", "finterval": 2.5},
    )
    return path
