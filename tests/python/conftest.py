"""Makes the built package importable, and keeps the tests from each other's compiled code."""

import os
import sys
from pathlib import Path

import pytest

PACKAGES = Path(os.environ.get("FUSIBLE_BUILD", Path(__file__).resolve().parents[2] / "build")) / "python"
sys.path.insert(0, str(PACKAGES))


def pytest_runtest_setup(item):
    import torch

    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU that PyTorch can use")


@pytest.fixture(autouse=True)
def fresh_torch():
    import torch

    import fusible.torch

    torch.manual_seed(0)
    fusible.torch.clear_reports()
    with torch.no_grad():
        yield
    if "torch._dynamo" in sys.modules:
        torch._dynamo.reset()


@pytest.fixture(scope="session")
def child_environment():
    """For a second process that imports the same package."""
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(PACKAGES), str(Path(__file__).parent)])}
