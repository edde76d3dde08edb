import pytest
from pipeline.inputs import EVERY_METHOD, PATCH_METHODS, SIGMA


@pytest.fixture(params=EVERY_METHOD)
def method(request):
    return EVERY_METHOD[request.param]


@pytest.fixture(params=PATCH_METHODS)
def patch_method(request):
    return PATCH_METHODS[request.param]


@pytest.fixture(params=[None, SIGMA], ids=["estimated", "given"])
def noise(request):
    return request.param
