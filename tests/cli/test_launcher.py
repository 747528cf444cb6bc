"""A folder from `fusible compile` is usable without Fusible."""

import re
import shutil
from pathlib import Path

from kernel_samples import Norm, hip_headers, nvidia_target, tool

STRICT_C = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]

SCRATCH_GRAPH = """
    graph (x: f32[rows, columns], cache: f32[64, columns], slots: i64[rows]) {
      region both_ways(x, cache, slots) {
        y = x / sum(x, axis=0) - reduce_max(x, axis=1)
        updated = scatter(cache, slots, y, axis=0)
        return updated
      }
      return updated
    }"""


def build_program(fusible, target):
    kernel = Norm(fusible).compile(target)
    program = fusible.folder / "program"
    names = [f"-DKERNEL={kernel.name}", f'-DHEADER="{kernel.name}.h"', "-I", kernel.parent]
    tool("nvcc", *names, Path(__file__).with_name("launcher_program.c"), kernel.with_suffix(".c"), "-o", program)
    shutil.rmtree(kernel.parent)
    return program


def test_the_launcher_refuses_what_the_kernel_does_not_assume(fusible):
    program = build_program(fusible, "sm_90")
    tool(program)
    assert "libfusible" not in tool("ldd", program)


def test_the_program_is_right_on_the_gpu(fusible):
    tool(build_program(fusible, nvidia_target(fusible)), "launch")


def test_a_launcher_with_scratch_memory_and_an_update_in_place_builds(fusible, write):
    fusible("compile", write("both.fuse", SCRATCH_GRAPH), "--target", "sm_80", "-o", "kernels")
    (header,) = (fusible.folder / "kernels").glob("*.h")
    assert f"size_t {header.stem}_scratch_bytes(" in header.read_text()
    assert "It may be in1 itself" in header.read_text()
    assert re.search(r"in1.data != out0.data|out0.data != in1.data", header.with_suffix(".c").read_text())
    tool(
        "nvcc",
        "-c",
        header.with_suffix(".c"),
        "-Xcompiler",
        "-Wall,-Wextra,-Werror",
        "-o",
        fusible.folder / "launcher.o",
    )
    tool("g++", "-Wall", "-Werror", "-fsyntax-only", write("user.cpp", f'#include "{header}"\n'))


def test_the_hip_launcher_fits_amds_headers(fusible):
    headers = hip_headers()
    tool(
        "gcc",
        *STRICT_C,
        "-D__HIP_PLATFORM_AMD__",
        "-isystem",
        headers,
        Norm(fusible).compile("gfx942").with_suffix(".c"),
    )
