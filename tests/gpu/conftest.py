import pytest

from yolo_edge.backends import tensorrt
from yolo_edge.cuda.gpu import gpu_named
from yolo_edge.errors import UnavailableError


@pytest.fixture(scope="session", autouse=True)
def gpu(request):
    try:
        tensorrt.describe(None)
    except UnavailableError as error:
        asked_for = request.config.option.markexpr == "gpu"
        (pytest.fail if asked_for else pytest.skip)(str(error))
    return gpu_named(None)
