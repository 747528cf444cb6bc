"""A folder from `fusible compile` is usable without Fusible."""

import re
import shutil
from pathlib import Path

from kernel_samples import Norm, hip_headers, tool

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
PRODUCT_GRAPH = "graph (x: bf16[rows, 72], w: bf16[72, 136]) { return matmul(x, w) + 0.5 }"


def build_program(kernel, source="launcher_program.c"):
    program = kernel.parent.with_name("program")
    names = [f"-DKERNEL={kernel.name}", f'-DHEADER="{kernel.name}.h"', "-I", kernel.parent]
    tool("nvcc", *names, Path(__file__).with_name(source), kernel.with_suffix(".c"), "-o", program)
    shutil.rmtree(kernel.parent)
    return program


def build_product(fusible, write, target):
    fusible("compile", write("product.fuse", PRODUCT_GRAPH), "--target", target, "-o", "kernels")
    return build_program(next((fusible.folder / "kernels").glob("*.h")).with_suffix(""), "launcher_product.c")


def test_the_launcher_refuses_what_the_kernel_does_not_assume(fusible):
    program = build_program(Norm(fusible).compile("sm_90"))
    tool(program)
    assert "libfusible" not in tool("ldd", program)


def test_the_program_is_right_on_the_gpu(fusible, nvidia_target):
    tool(build_program(Norm(fusible).compile(nvidia_target)), "launch")


def test_a_launcher_with_tensor_maps_needs_no_library_of_the_driver(fusible, write):
    assert "libcuda.so" not in tool("ldd", build_product(fusible, write, "sm_90"))


def test_a_product_is_right_on_the_gpu(fusible, write, nvidia_target):
    tool(build_product(fusible, write, nvidia_target))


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
