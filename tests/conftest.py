"""Which slow tests run, and fixtures that run the built programs."""

import hashlib
import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("FUSIBLE_BUILD", ROOT / "build"))
SLOW_SHARE = 100  # tests, which take about a minute of one core


def pytest_addoption(parser):
    choices = f"`all`, `none`, or a seed that picks {SLOW_SHARE} of them"
    parser.addoption("--slow", default="none", metavar="SEED", help=f"which slow tests run: {choices}")


def pytest_report_header(config):
    return f"slow tests: --slow={config.getoption('slow')}"


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "nvidia_target" in item.fixturenames:
            item.add_marker("gpu")
    yield  # to `-m` and `-k`
    seed = config.getoption("slow")
    slow = [item for item in items if item.get_closest_marker("slow")]
    slow.sort(key=lambda item: hashlib.sha256(f"{seed} {item.nodeid}".encode()).digest())
    left_out = set(slow[{"all": len(slow), "none": 0}.get(seed, SLOW_SHARE) :])
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    """Keeps every test out of the user's cache. The tests of one run share this one."""
    folder = tmp_path_factory.mktemp("kernel_cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSIBLE_CACHE_DIR", str(folder))
        yield folder


class Program:
    """`fusible("print", model)` runs the program in the test's own folder and checks its exit status."""

    def __init__(self, name, folder):
        self.path = BUILD / "bin" / name
        self.folder = folder

    def __call__(self, *arguments, status=0, env=None, input=None, timeout=120):
        """With `status=None` any status will do. `env` is added to the environment."""
        done = subprocess.run(
            [self.path, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | (env or {}),
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert status in (None, done.returncode), f"exit status {done.returncode}\n{done.stdout}{done.stderr}"
        return done


@pytest.fixture
def fusible(tmp_path):
    return Program("fusible", tmp_path)


@pytest.fixture
def pattern_debug(tmp_path):
    return Program("pattern-debug", tmp_path)


@pytest.fixture
def nvidia_target(fusible):
    """That of this machine's GPU, or the test is skipped."""
    target = json.loads(fusible("devices", "--json").stdout)["default_target"]
    if not target.startswith("sm_"):
        pytest.skip("there is no NVIDIA GPU")
    return target


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture
def write(tmp_path):
    """`write("mine.fuse", text)` makes a file in the test's folder, and gives its path."""

    def write_file(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file
