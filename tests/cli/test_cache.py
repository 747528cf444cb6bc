"""The kernel cache, through `fusible compile` and `fusible cache`."""

import ctypes
import os
import resource
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from kernel_samples import DATA, Norm, norm_graph, tool


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSIBLE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(fusible, write):
    """Whether `fusible compile` had to compile the graph's kernel."""

    def run(*flags, graph=None, target="cpu", **options):
        model = write("model.fuse", graph or norm_graph(64))
        return "cached" not in fusible("compile", model, "--target", target, "-o", target, *flags, **options).stdout

    return run


@pytest.mark.parametrize("target", ["cpu", "sm_90", "gfx942"])
def test_a_warm_compile_compiles_nothing(cache, compiles, target):
    assert compiles(target=target)
    assert not compiles(target=target)


def test_a_warm_run_of_a_model_compiles_nothing(fusible, cache):
    def entries():
        fusible("verify", DATA / "models/llama_dynamo18_f32.onnx", "--target", "cpu")
        return {file.name: file.stat().st_ino for file in cache.iterdir()}  # a write makes a new file

    cold = entries()
    assert cold and entries() == cold


def test_the_key_has_the_constants_the_target_and_the_options(cache, compiles):
    assert compiles(target="sm_90")
    assert compiles(target="sm_90", graph=norm_graph(64, epsilon=1e-5))
    assert compiles(target="sm_80")
    assert compiles("--numerics", "exact", target="sm_90")
    assert not compiles(target="sm_90", graph=norm_graph(64).replace("wide", "renamed"))


def test_the_key_has_the_compilers_version(cache, compiles, write):
    for version, is_new in [(1, True), (2, True), (1, False)]:
        wrapper = write("clang", f'#!/bin/sh\n[ "$1" = --version ] && echo {version} || exec clang++ "$@"\n')
        wrapper.chmod(0o755)
        assert compiles(target="gfx942", env={"FUSIBLE_HIP_COMPILER": str(wrapper)}) == is_new


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:-40] + bytes([content[-40] ^ 1]) + content[-39:],
        lambda content: content.replace(b"fusible-cache 1", b"fusible-cache 2"),
    ],
    ids=["empty", "truncated", "one bit", "another format"],
)
def test_a_damaged_entry_is_rebuilt(fusible, cache, damage):
    norm = Norm(fusible, 64)
    assert norm.gives("--target", "cpu")
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert norm.gives("--target", "cpu")
    assert entry.read_bytes() == whole


def test_an_entry_under_another_key_is_not_taken(cache, compiles):
    compiles()
    (first,) = cache.iterdir()
    compiles(graph=norm_graph(32))
    (second,) = set(cache.iterdir()) - {first}
    second.replace(first)
    assert compiles()


def test_sixteen_racing_processes_agree(fusible, cache, write):
    model = write("norm.fuse", norm_graph(64))
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda racer: fusible("compile", model, "--target", "cpu", "-o", racer), range(16)))
    assert len({next((fusible.folder / str(racer)).glob("*.o")).read_bytes() for racer in range(16)}) == 1
    assert len(list(cache.iterdir())) == 1
    assert "cached" in fusible("compile", model, "--target", "cpu", "-o", "after").stdout


def test_a_cache_that_cannot_be_made_only_costs_time(fusible, cache, compiles):
    cache.write_text("a file in the folder's place")
    assert compiles() and compiles()
    assert Norm(fusible, 64).gives("--target", "cpu")


def test_a_read_only_cache_is_read_and_only_costs_time(fusible, cache, compiles, write):
    def heed_permissions_even_as_root():
        capbset_drop, dac_override = 24, 1
        ctypes.CDLL(None).prctl(capbset_drop, dac_override)

    def table_for(width):
        command = [fusible.path, "compile", write("model.fuse", norm_graph(width)), "--target", "cpu", "-o", "cpu"]
        return tool(*command, cwd=fusible.folder, preexec_fn=heed_permissions_even_as_root)

    compiles()
    cache.chmod(0o555)
    assert "cached" in table_for(64)
    assert "cached" not in table_for(32)
    assert len(list(cache.iterdir())) == 1


def test_a_full_disk_only_costs_time_and_leaves_nothing(fusible, cache):
    def allow_only_small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        # LLVM's OpenMP keeps 1,024 bytes in /dev/shm. Left empty, they would crash a later process with the same id.
        resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024))

    Norm(fusible, 8, rows=1)
    command = [fusible.path, "run", "norm.fuse", "--target", "cpu", "--inputs", "in.safetensors", "--outputs", "out"]
    subprocess.run(command, cwd=fusible.folder, preexec_fn=allow_only_small_files, capture_output=True, check=True)
    assert (fusible.folder / "out/output_0.pb").exists()
    assert list(cache.iterdir()) == []


def test_the_limit_drops_what_was_used_longest_ago(cache, compiles):
    compiles()
    (used,) = cache.iterdir()
    os.utime(used, (1, 1))
    old, newer = (cache / f"{letter * 64}.kernel" for letter in "ab")
    for time, filler in enumerate([old, newer], 2):
        filler.write_bytes(bytes(600_000))
        os.utime(filler, (time, time))
    assert not compiles()
    compiles(graph=norm_graph(32), env={"FUSIBLE_CACHE_MB": "1"})
    assert (used.exists(), old.exists(), newer.exists()) == (True, False, True)


def test_the_limit_holds_when_a_later_write_of_a_process_passes_it(fusible, cache):
    command = ("compile", DATA / "models/llama_dynamo18_f32.onnx", "--target", "cpu", "-o", "out")
    fusible(*command)
    needed = sum(file.stat().st_size for file in cache.iterdir())
    fusible("cache", "clear")
    filler = cache / f"{'a' * 64}.kernel"
    filler.write_bytes(bytes(2**20 - needed // 2))
    fusible(*command, env={"FUSIBLE_CACHE_MB": "1", "FUSIBLE_COMPILE_JOBS": "1"})
    assert not filler.exists()


def test_the_command_shows_and_clears_only_its_own_files(fusible, cache, compiles):
    assert f"{cache}: 0 entries" in fusible("cache").stdout
    compiles()
    (cache / "notes.kernel").write_text("the user's")
    assert f"{cache}: 1 entry" in fusible("cache").stdout
    assert "removed 1 entry" in fusible("cache", "clear").stdout
    assert [file.name for file in cache.iterdir()] == ["notes.kernel"]
    assert compiles()


def test_the_settings_are_checked_and_xdg_is_the_default(fusible):
    assert (
        "FUSIBLE_CACHE_MB must be a whole number" in fusible("cache", env={"FUSIBLE_CACHE_MB": "1G"}, status=2).stderr
    )
    shown = fusible("cache", env={"FUSIBLE_CACHE_DIR": "", "XDG_CACHE_HOME": str(fusible.folder)}).stdout
    assert shown.startswith(f"{fusible.folder}/fusible/kernels:")
