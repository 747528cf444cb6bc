"""Fixtures that run the built programs."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("FUSIBLE_BUILD", ROOT / "build"))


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
