"""Other drivers, compilers and processors than the build's, with a stand-in for NVIDIA's driver."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from kernel_samples import Norm, instructions, metadata, norm_graph, tool

CORES = Path(__file__).resolve().parents[1] / "kernel/cores"


@pytest.fixture
def nvidia(fusible):
    """`nvidia(90, 12080)` is the environment of a machine with an sm_90 and a driver for CUDA 12.8."""

    def environment(chip, version=13000):
        folder = fusible.folder / "driver"
        folder.mkdir(exist_ok=True)
        flags = ["-shared", "-fPIC", f"-DCHIP={chip}", f"-DVERSION={version}", "-Wl,-soname,libcuda.so.1"]
        tool("gcc", *flags, Path(__file__).with_name("cuda_stand_in.c"), "-o", folder / "libcuda.so.1")
        return {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {folder / 'libcuda.so.1'}"}

    return environment


@pytest.fixture
def cuda_12():
    """The folder in which pip has installed NVRTC and nvJitLink 12."""
    folder = Path(os.environ.get("FUSIBLE_TEST_CUDA_12", "/none"))
    if not (folder / "nvidia/cuda_nvrtc").exists():
        pytest.skip("FUSIBLE_TEST_CUDA_12 names no folder with pip's nvidia-cuda-nvrtc-cu12")
    return folder


@pytest.mark.parametrize(
    ("chip", "target", "image"), [(75, "sm_75", "a cubin"), (107, "sm_103", "a cubin"), (130, "sm_121", "PTX")]
)
def test_a_chip_runs_the_newest_target_that_is_no_newer(fusible, nvidia, chip, target, image):
    machine = nvidia(chip)
    assert json.loads(fusible("devices", "--json", env=machine).stdout)["default_target"] == target
    assert f"loads {image}" in Norm(fusible, 64).start(env=machine).stdout


def test_a_newer_amd_chip_falls_back_to_its_family():
    target_for = pytest.importorskip("fusible._core").target_for
    families = {
        "gfx1151": "gfx1151",
        "gfx1154": "gfx11-generic",
        "gfx1202": "gfx12-generic",
        "gfx1170": "",
        "gfx803": "",
    }
    assert {chip: target_for(chip) for chip in families} == families


def test_a_gpu_that_has_no_target_is_named(fusible, nvidia):
    machine, reason = nvidia(37, 12000), "there are no kernels for the GPU, which is sm_37"
    assert reason in Norm(fusible, 64).start(env=machine).stderr
    assert reason in fusible("devices", env=machine).stdout


@pytest.mark.parametrize(("setting", "launch"), [("", "dependently"), ("0", "in order")])
def test_dependent_launch_can_be_switched_off(fusible, nvidia, setting, launch):
    machine = nvidia(90) | {"FUSIBLE_DEPENDENT_LAUNCH": setting}
    assert f"launches {launch}" in Norm(fusible, 64).start(env=machine).stdout


def test_kernels_are_right_on_the_gpu_with_no_dependent_launch(fusible, nvidia_target):
    assert Norm(fusible).gives("--target", nvidia_target, env={"FUSIBLE_DEPENDENT_LAUNCH": "0"})


def test_a_warpgroup_core_is_launched_with_its_dynamic_shared_memory(fusible, nvidia):
    graph = CORES / "gate.fuse"
    flags = "--target", "sm_90", "--cores", "always"
    fusible("compile", graph, *flags, "-o", "kernels")
    (launch,) = metadata(next((fusible.folder / "kernels").glob("*.json")))["launches"]
    assert launch["shared_bytes"] == launch["dynamic_shared_bytes"] > 48 * 1024
    for source in [], ["--kernels", "kernels"]:
        done = fusible("verify", graph, *flags, *source, env=nvidia(90), status=None)
        assert f"with {launch['dynamic_shared_bytes']} bytes" in done.stdout


def test_a_driver_that_is_too_old_for_a_folder_is_named(fusible, nvidia):
    norm = Norm(fusible, 64)
    norm.compile("sm_90")
    error = norm.start("--kernels", "kernels", env=nvidia(90, 12080), status=2).stderr
    assert "the driver is for CUDA 12.8, and cannot load what NVRTC 13 compiles" in error
    assert "nvidia-cuda-nvrtc-cu12" in error
    assert "the driver is for CUDA 11.8" in fusible("devices", env=nvidia(90, 11080)).stdout


def test_a_driver_for_cuda_12_gets_nvrtc_12(fusible, nvidia, cuda_12):
    machine = nvidia(90, 12020) | {"LD_LIBRARY_PATH": str(cuda_12 / "nvidia/cuda_nvrtc/lib")}
    norm = Norm(fusible, 64)
    assert metadata(norm.compile("sm_90", env=machine))["compiler"].startswith("NVRTC 12.")
    assert "launches in order" in norm.start(env=machine).stdout  # its graphs have no programmatic edges


def test_python_finds_the_nvrtc_that_pip_installed(nvidia, cuda_12):
    script = "import sys; sys.path.append(sys.argv[1]); import fusible; print(fusible._core.why_no_kernels('sm_90'))"
    assert tool(sys.executable, "-c", script, cuda_12, env=os.environ | nvidia(90, 12080)).strip() == ""


@pytest.mark.parametrize("target", ["sm_60", "sm_80", "sm_90"])
@pytest.mark.parametrize("case", ["norm", "gate", "attention_causal"])
def test_nvrtc_12_compiles_each_kind_of_kernel(fusible, write, cuda_12, case, target):
    graph = write("norm.fuse", norm_graph(131072, "bf16")) if case == "norm" else CORES / f"{case}.fuse"
    home = {"CUDA_HOME": str(cuda_12 / "nvidia/cuda_nvrtc")}
    fusible("compile", graph, "--target", target, "--cores", "always", "-o", "kernels", env=home)
    kernel = next((fusible.folder / "kernels").glob("*.json"))
    assert metadata(kernel)["compiler"].startswith("NVRTC 12.")


@pytest.mark.parametrize(
    "target", ["sm_75", "sm_110", "gfx906", "gfx908", "gfx1030", "gfx1151", "gfx1201", "gfx11-generic"]
)
def test_each_generation_compiles_a_core(fusible, target):
    fusible("compile", CORES / "epilogue.fuse", "--target", target, "--cores", "always", "-o", "kernels")
    (kernel,) = (fusible.folder / "kernels").glob("*.json")
    assert metadata(kernel)["launches"][0]["schedule"].startswith(("waves", "streaming"))


@pytest.mark.parametrize(
    ("target", "case"), [("sm_75", "attention_mask"), ("gfx906", "gate"), ("gfx1201", "attention_mask")]
)
def test_each_layout_of_a_core_is_right_in_the_simulator(fusible, target, case):
    flags = "--target", target, "--cores", "always", "--simulate", "--trials", 1
    assert "\nkernel " in fusible("verify", CORES / f"{case}.fuse", *flags).stdout


def test_gfx90a_multiplies_f16_by_the_instruction_that_keeps_subnormals(fusible, write):
    graph = "graph (x: f16[64, 512], w: f16[512, 512]) { region r(x, w) { y = relu(matmul(x, w)) return y } return y }"
    fusible("compile", write("graph.fuse", graph), "--target", "gfx90a", "--cores", "always", "-o", "kernels")
    (binary,) = (fusible.folder / "kernels").glob("*.hsaco")
    assert set(re.findall(r"v_mfma\w+", instructions(binary))) == {"v_mfma_f32_16x16x4f32"}


def test_a_clang_that_cannot_build_for_the_chip_is_passed_over(fusible):
    old = fusible.folder / "rocm/llvm/bin/clang++"
    old.parent.mkdir(parents=True)
    old.write_text('#!/bin/sh\n[ "$1" = --version ] && echo "clang version 14.0.6"\n')
    old.chmod(0o755)
    kernel = Norm(fusible, 64).compile("gfx942", env={"ROCM_PATH": str(fusible.folder / "rocm")})
    assert "14.0.6" not in metadata(kernel)["compiler"]


def test_a_cpu_folder_from_a_processor_with_more_features_is_compiled_again(fusible):
    norm = Norm(fusible, 64)
    kernel = norm.compile("cpu")
    description = metadata(kernel)
    description["compiler"] += ",+tomorrow"
    kernel.with_suffix(".json").write_text(json.dumps(description))
    assert norm.gives("--target", "cpu", "--kernels", "kernels")

    del description["digests"][".ll"]
    kernel.with_suffix(".json").write_text(json.dumps(description))
    error = norm.start("--target", "cpu", "--kernels", "kernels", status=2).stderr
    assert "was compiled for a processor with other features" in error


def test_a_cpu_folder_runs_under_valgrind(fusible):
    """Its processor has no AVX-512."""
    if not shutil.which("valgrind") or "LD_PRELOAD" in os.environ or "libasan" in tool("ldd", fusible.path):
        pytest.skip("there is no valgrind, or the build has a sanitizer")
    norm = Norm(fusible, 1024)
    norm.compile("cpu")
    files = "--inputs", "in.safetensors", "--outputs", "out.safetensors", "--kernels", "kernels"
    tool("valgrind", "--tool=none", fusible.path, "run", "norm.fuse", "--target", "cpu", *files, cwd=fusible.folder)
    assert norm.has_result()
