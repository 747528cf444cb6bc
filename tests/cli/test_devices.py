"""`fusible devices`, the default target and `fusible bench`, with a stand-in for AMD's runtime."""

import json

import pytest
from kernel_samples import Norm, hip_headers, tool

NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}


@pytest.fixture
def amd(fusible):
    return {"ROCM_PATH": str(fusible.path.parent.parent / "tests/rocm"), "CUDA_VISIBLE_DEVICES": ""}


def survey(fusible, environment):
    found = json.loads(fusible("devices", "--json", env=environment).stdout)
    assert found["format"] == 1
    return found | {"components": {component["name"]: component for component in found["components"]}}


def test_with_no_gpu_the_survey_says_why(fusible):
    found = survey(fusible, NO_GPU)
    assert found["default_target"] == "cpu"
    (cpu,) = found["devices"]
    assert cpu["processors"] > 0 and 0 < cpu["free_bytes"] <= cpu["total_bytes"]
    assert found["components"]["CUDA driver"]["problem"] and found["components"]["HIP runtime"]["problem"]
    assert found["components"]["NVRTC"]["version"].startswith("13.")
    assert "The default target is cpu, since no GPU was found" in fusible("devices", env=NO_GPU).stdout


def test_with_no_gpu_the_default_target_is_said_in_one_line(fusible):
    (line,) = Norm(fusible, 64).start(env=NO_GPU).stderr.splitlines()
    assert "no GPU was found, so the target is cpu" in line


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_running_on_an_absent_gpu_is_bad_usage(fusible, target):
    error = Norm(fusible, 64).start("--target", target, env=NO_GPU, status=2).stderr
    assert f"no device can run {target} kernels" in error and "--simulate" in error
    assert not (fusible.folder / "out.safetensors").exists()
    fusible("bench", "norm.fuse", "--target", target, env=NO_GPU, status=2)


def test_amd_devices_are_listed(fusible, amd):
    found = survey(fusible, amd)
    assert found["default_target"] == "gfx942"
    assert found["components"]["HIP runtime"]["version"] == "7.1.25"
    devices = [device for device in found["devices"] if device["vendor"] == "amd"]
    assert devices[0] == {
        "vendor": "amd",
        "index": 0,
        "name": "Stand-in 0",
        "arch": "gfx942",
        "target": "gfx942",
        "wave_size": 64,
        "processors": 304,
        "shared_bytes": 65536,
        "cache_bytes": 4 << 20,
        "total_bytes": 8 << 20,
        "free_bytes": 6 << 20,
    }
    assert [(device["arch"], device["target"]) for device in devices[1:]] == [("gfx942", "gfx942"), ("gfx803", "")]


def test_the_variable_that_hides_the_devices_is_named(fusible, amd):
    found = survey(fusible, amd | {"HIP_VISIBLE_DEVICES": ""})
    assert found["default_target"] == "cpu"
    assert 'HIP_VISIBLE_DEVICES=""' in found["components"]["HIP runtime"]["problem"]


def test_a_device_of_another_architecture_is_refused(fusible, amd):
    assert "device 0 (Stand-in 0) is gfx942" in Norm(fusible, 64).start("--target", "gfx90a", env=amd, status=2).stderr


def test_an_nvidia_device_is_listed_and_can_be_hidden(fusible, nvidia_target):
    device = survey(fusible, {})["devices"][0]
    assert (device["target"], device["wave_size"]) == (nvidia_target, 32)
    assert device["name"] in tool("nvidia-smi", "-L")
    assert 'CUDA_VISIBLE_DEVICES=""' in survey(fusible, NO_GPU)["components"]["CUDA driver"]["problem"]


def test_bench_counts_the_bytes_and_times_a_copy(fusible):
    Norm(fusible, 1024)
    timed = json.loads(fusible("bench", "norm.fuse", "--target", "cpu", "--dim", "rows=4096", "--json").stdout)
    (kernel,) = timed["kernels"]
    assert kernel["bytes"] == (2 * 4096 + 1) * 1024 * 4
    assert kernel["microseconds"] > 0 and kernel["copy_microseconds"] > 0
    assert "cannot be timed" in fusible("bench", "norm.fuse", "--target", "sm_90", "--simulate", status=2).stderr


def test_the_hip_declarations_agree_with_amds_headers(root, tmp_path):
    folders = ["-isystem", hip_headers(), *(f"-I{root / folder}" for folder in (".", "src", "include"))]
    source = root / "tests/runtime/hip/declarations.cpp"
    tool("g++", "-std=c++20", "-D__HIP_PLATFORM_AMD__", *folders, source, "-o", tmp_path / "check")
    tool(tmp_path / "check")
