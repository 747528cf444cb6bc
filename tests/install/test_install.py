"""An install, and examples/embed as a project of its own that finds Fusible or fetches it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples" / "embed"
PRINTED = [
    '5 instructions: toy::tag(toy::times(p1, toy::times(toy::tag(toy::logistic(p0), label="debug"), p0)), '
    'label="keep")',
    "drop_tag matches with label debug",
    '2 instructions: toy::tag(toy::swiglu(p0, p1), label="keep")',
]


def output_of(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An install that was moved after it was made."""
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", ROOT / "build", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


def test_the_example_rewrites_its_own_ir(prefix, tmp_path):
    output_of("cmake", "-S", EXAMPLE, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_CXX_COMPILER=g++")
    output_of("cmake", "--build", tmp_path)
    assert output_of(tmp_path / "embed", EXAMPLE / "toy.fuse").splitlines() == PRINTED


def test_a_project_may_fetch_the_sources():
    build = ROOT / "build" / "fetching"  # a lasting place, so that ccache knows the files
    settings = [f"-DCMAKE_PREFIX_PATH={sys.prefix}", "-DCMAKE_CXX_COMPILER=g++", "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"]
    output_of("cmake", "-S", Path(__file__).parent / "fetching", "-B", build, "-G", "Ninja", *settings)
    output_of("cmake", "--build", build, "--target", "embed")
    assert output_of(build / "embed", EXAMPLE / "toy.fuse").splitlines() == PRINTED


def test_the_rewriting_library_links_no_llvm_protobuf_or_gpu_library(prefix):
    library = prefix / "lib" / "libfusible_rewrite.so"
    linked = output_of("ldd", library)
    assert "libstdc++" in linked and "not found" not in linked
    assert [name for name in ("LLVM", "protobuf", "onnx", "cuda", "nvrtc", "hip") if name in linked] == []
    assert "llvm::" not in output_of("nm", "--demangle", library)


def test_the_installed_program_runs(prefix):
    printed = output_of(prefix / "bin" / "fusible", "rewrite", ROOT / "examples" / "llama.onnx")
    assert "add_rms_norm" in printed


def test_it_needs_no_library_of_the_build_environment(prefix):
    found = re.findall(r"=> (/.*) \(0x", output_of("ldd", prefix / "bin" / "fusible"))
    assert [path for path in found if not path.startswith((str(prefix), "/lib", "/usr/lib"))] == []


def test_it_has_the_notice_of_each_package_that_it_was_built_from(prefix):
    """By what the compiler and the linker read, and not by the list in cmake/notices.cmake."""
    objects = output_of("ninja", "-C", ROOT / "build", "-t", "inputs", "bin/fusible", "lib/libfusible_onnxruntime.so")
    objects = [name for name in objects.splitlines() if name.endswith((".o", ".so")) and not name.startswith("/")]
    read = set(output_of("ninja", "-C", ROOT / "build", "-t", "deps", *objects).split())
    read = {str(Path(name).resolve()) for name in read if name.startswith(sys.prefix) and ".so" not in name}
    bundled = {f"{sys.prefix}/lib/{file.name}" for file in prefix.glob("lib/fusible/*") if not file.is_symlink()}
    used = {name.removeprefix(f"{sys.prefix}/") for name in read | bundled}
    records = (json.loads(file.read_text()) for file in Path(sys.prefix).glob("conda-meta/*.json"))
    packages = {record["name"] for record in records if used.intersection(record["files"])}
    assert {"llvmdev", "cli11", "libabseil", "libstdcxx"} <= packages

    # The toolchain's own parts ask for no notice, and cuda.h gives only declarations. Boost's parts share one.
    exempt = r".*_linux-64|libboost-.*"
    notices = prefix / "share/fusible/notices"
    assert [name for name in packages if not re.fullmatch(exempt, name) and not any(notices.glob(f"{name}/*"))] == []
    assert "Victor Zverovich" in (notices / "fmt/LICENSE").read_text()


def test_a_missing_notice_stops_an_archive_and_not_an_install(tmp_path):
    for folder, status in {"plain": 0, "_CPack_Packages/Linux": 1}.items():
        (tmp_path / folder / "lib/fusible").mkdir(parents=True)
        (tmp_path / folder / "lib/fusible/libstray.so").touch()
        command = ["cmake", "--install", ROOT / "build", "--prefix", tmp_path / folder]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == status and "libstray: " in done.stderr


def test_the_libraries_run_on_the_cxx_runtime_of_gcc_12(prefix):
    libraries = [*prefix.glob("lib/libfusible_*.so"), *ROOT.glob("build/python/fusible/*.so")]
    needs = output_of("objdump", "--private-headers", *libraries)
    assert max(map(int, re.findall(r"GLIBCXX_3\.4\.(\d+)", needs))) <= 30
    assert max(map(int, re.findall(r"CXXABI_1\.3\.(\d+)", needs))) <= 13


def test_onnx_runtime_runs_kernels_with_no_python(prefix, tmp_path):
    settings = [f"-DCMAKE_PREFIX_PATH={sys.prefix}", "-DCMAKE_CXX_COMPILER=g++"]
    output_of("cmake", "-S", ROOT / "examples" / "onnxruntime", "-B", tmp_path, *settings)
    output_of("cmake", "--build", tmp_path)
    plain, fused = ROOT / "examples" / "llama.onnx", tmp_path / "fused.onnx"
    output_of(prefix / "bin" / "fusible", "rewrite", plain, "--onnxruntime-kernels", "-o", fused)
    assert b"libfusible_onnxruntime" in fused.read_bytes()

    library = prefix / "lib" / "libfusible_onnxruntime.so"
    expected, actual = (output_of(tmp_path / "serve", library, model, "5", "17", "42") for model in (plain, fused))
    assert len(expected.split()) == 8
    assert list(map(float, actual.split())) == pytest.approx(list(map(float, expected.split())), abs=1e-4)
    found = re.findall(r"=> (/.*) \(0x", output_of("ldd", library))
    assert [path for path in found if not path.startswith((str(prefix), "/lib", "/usr/lib"))] == []
    assert [path for path in found if re.search("python|protobuf|onnx", Path(path).name)] == []
