"""tools/notices, on a made-up install whose program needs one made-up library."""

import json
import shutil
import subprocess

import pytest


@pytest.fixture
def notices(root, tmp_path, write):
    for folder in ("env/lib", "install/lib/fusible"):
        (tmp_path / folder).mkdir(parents=True)
    write("empty.c", "")
    for flags in (["env/lib/libodd.so.1"], ["built.so", "-Wl,--no-as-needed", "-Lenv/lib", "-l:libodd.so.1"]):
        command = ["gcc", "-shared", "empty.c", f"-Wl,-rpath,{tmp_path}/env/lib", "-o", *flags]
        subprocess.run(command, cwd=tmp_path, check=True)
    shutil.copy(tmp_path / "env/lib/libodd.so.1", tmp_path / "install/lib/fusible")

    def run(*arguments):
        return subprocess.run([root / "tools/notices", *arguments], cwd=tmp_path, capture_output=True, text=True)

    return run


GATHER = "gather", "install", "--built", "./built.so"


def put(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def gathered(tmp_path):
    folder = tmp_path / "install/share/fusible/notices"
    return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()}


def test_a_library_with_no_notice_is_named_until_one_is_given(notices, tmp_path, monkeypatch):
    done = notices(*GATHER)
    assert done.returncode == 1 and f"libodd: {tmp_path}/env/lib/libodd.so.1" in done.stderr
    put(tmp_path / "mine/libodd/COPYING", "mine")
    monkeypatch.setenv("FUSIBLE_NOTICES", str(tmp_path / "mine"))
    assert notices(*GATHER).returncode == 0
    assert gathered(tmp_path) == {"libodd/COPYING": "mine"}


@pytest.mark.parametrize("is_kept", [True, False])
def test_kept_notices_outlast_the_cache_of_conda(notices, tmp_path, is_kept):
    record = {"name": "odd", "files": ["lib/libodd.so.1"], "extracted_package_dir": str(tmp_path / "cache")}
    put(tmp_path / "env/conda-meta/odd-1.json", json.dumps(record))
    put(tmp_path / "cache/info/licenses/LICENSE", "outer")
    put(tmp_path / "cache/info/licenses/part/LICENSE", "inner")
    if is_kept:
        assert notices("keep", "env").returncode == 0
    shutil.rmtree(tmp_path / "cache")
    assert (notices(*GATHER).returncode == 0) == is_kept
    assert gathered(tmp_path) == ({"odd/LICENSE": "outer", "odd/part/LICENSE": "inner"} if is_kept else {})


def test_a_library_from_pip_has_the_notice_of_its_distribution(notices, tmp_path):
    put(tmp_path / "env/odd-1.dist-info/METADATA", "Name: odd\n")
    put(tmp_path / "env/odd-1.dist-info/licenses/TERMS", "terms")
    put(tmp_path / "env/odd-1.dist-info/RECORD", "lib/libodd.so.1,,\nodd-1.dist-info/licenses/TERMS,,\n")
    assert notices(*GATHER).returncode == 0
    assert gathered(tmp_path) == {"odd/TERMS": "terms"}
