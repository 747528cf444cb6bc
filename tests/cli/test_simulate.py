"""The simulator finds faults that are planted in a kernel's source."""

import re

import pytest
from kernel_samples import Norm, edit, tool

SOURCES = {"sm_90": ".cu", "gfx942": ".hip", "gfx1100": ".hip"}


def simulating(target):
    return "--target", target, "--simulate", "--kernels", "kernels"


@pytest.fixture(scope="session")
def sanitized():
    """In a process that has AddressSanitizer's library, the simulator compiles kernels with its checks."""
    return {"LD_PRELOAD": tool("g++", "-print-file-name=libasan.so").strip(), "ASAN_OPTIONS": "detect_leaks=0"}


@pytest.mark.parametrize("target", SOURCES)
def test_a_missing_barrier_gives_wrong_numbers(fusible, target):
    norm = Norm(fusible)
    source = norm.compile(target).with_suffix(SOURCES[target])
    assert norm.gives(*simulating(target))
    edit(source, "  barrier();\n", "")
    assert not norm.gives(*simulating(target))


@pytest.mark.parametrize(("target", "is_right"), [("gfx1100", True), ("gfx942", False)])
def test_assuming_32_lanes_is_wrong_only_on_64(fusible, target, is_right):
    norm = Norm(fusible)
    source = norm.compile(target).with_suffix(".hip")
    edit(source, "T shuffle_xor(T value, u32 mask) {", "T shuffle_xor(T value, u32 mask) { mask %= 32;")
    assert norm.gives(*simulating(target)) == is_right


def test_a_barrier_that_some_threads_miss_is_reported(fusible):
    norm = Norm(fusible)
    edit(norm.compile("sm_90").with_suffix(".cu"), "  barrier();\n", "  if (thread_index() < 32) barrier();\n")
    assert "only some threads of the block reach a barrier" in norm.start(*simulating("sm_90"), status=2).stderr


def test_a_misaligned_access_is_reported(fusible):
    norm = Norm(fusible)
    edit(norm.compile("sm_90").with_suffix(".cu"), ", in1 + ", ", in1 + 1 + ")
    assert "an access is misaligned" in norm.start(*simulating("sm_90"), status=2).stderr


@pytest.mark.parametrize(("target", "width"), [("sm_90", 1003), ("gfx942", 4100), ("gfx1100", 70001)])
def test_padded_rows_touch_nothing_out_of_bounds(fusible, sanitized, target, width):
    assert Norm(fusible, width, rows=3).gives("--target", target, "--simulate", env=sanitized)


def test_an_out_of_bounds_read_is_caught_though_it_changes_no_result(fusible, sanitized):
    norm = Norm(fusible)
    source = norm.compile("gfx942").with_suffix(".hip")
    edit(source, "  await_inputs();\n", "  volatile f32 unused = in1[4096];\n")
    assert norm.gives(*simulating("gfx942"))
    done = norm.start(*simulating("gfx942"), env=sanitized, status=None)
    assert done.returncode != 0
    assert re.search(r"AddressSanitizer: heap-buffer-overflow.*\nREAD of size 4", done.stderr)


def test_the_cpu_cannot_be_simulated(fusible):
    assert (
        "--simulate needs a GPU target"
        in Norm(fusible).start("--simulate", env={"CUDA_VISIBLE_DEVICES": ""}, status=2).stderr
    )
