import pytest
from pipeline.inputs import EVERY_METHOD, PATCH_METHODS, SIGMA

from napari_patchwise.methods import METHODS


@pytest.fixture(params=EVERY_METHOD)
def method(request):
    return EVERY_METHOD[request.param]


@pytest.fixture(params=PATCH_METHODS)
def patch_method(request):
    return PATCH_METHODS[request.param]


@pytest.fixture(params=METHODS)
def default_method(request):
    """Each method once, for what does not depend on the effort."""
    return METHODS[request.param]()


@pytest.fixture(params=[None, SIGMA], ids=["estimated", "given"])
def noise(request):
    return request.param
