"""`fusible compile`: its stages, resuming from an edited one, and linking."""

import json
import re
import shutil

import pytest
from kernel_samples import DATA, Norm, edit, instructions, metadata, norm_graph, tool

LAUNCHER = {".h", ".c", ".inc"}
STAGES = {
    "cpu": {".ll", ".o"},
    "sm_90": {".cu", ".ptx", ".cubin"} | LAUNCHER,
    "gfx942": {".hip", ".s", ".hsaco"} | LAUNCHER,
}
GPU_FILES = [("sm_90", ".cu", ".cubin"), ("gfx942", ".hip", ".hsaco")]

# Every element of the result passes through `store`.
STORE = "  copy_bits(pieces, lanes);\n"
DOUBLING_STORE = "  f32 doubled[4]; LANES(4) doubled[i] = {}; copy_bits(pieces, doubled);\n"
TWICE = {
    ".cu": 'extern "C" __device__ float twice(float x)',
    ".hip": 'extern "C" __attribute__((device)) float twice(float x)',
}


def call_twice(source):
    edit(source, "namespace fusible {\n", f"{TWICE[source.suffix]};\nnamespace fusible {{\n")
    edit(source, STORE, DOUBLING_STORE.format("twice(lanes[i])"))
    library = source.parent.parent / f"twice{source.suffix}"
    library.write_text(TWICE[source.suffix] + " { return 2 * x; }\n")
    return library


@pytest.mark.parametrize("target", STAGES)
def test_every_stage_is_written(fusible, target):
    kernel = Norm(fusible).compile(target)
    assert {file.suffix for file in kernel.parent.iterdir()} == STAGES[target] | {
        ".fuse",
        ".ir",
        ".json",
        ".fusible_graph",
    }
    described = metadata(kernel)
    assert (described["format"], described["rule"], described["target"]) == (4, "norm", target)
    assert "mean(" in fusible("print", kernel.with_suffix(".fuse")).stdout


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_the_metadata_has_the_compilers_figures(fusible, target):
    kernel = Norm(fusible).compile(target)
    (launch,) = metadata(kernel)["launches"]
    assert (launch["blocks"], launch["spilled_bytes"]) == ("rows", 0)
    if target == "sm_90":
        assert f"REG:{launch['registers']} " in tool("cuobjdump", "-res-usage", kernel.with_suffix(".cubin"))
        assert f".maxntid {launch['threads']}" in kernel.with_suffix(".ptx").read_text()
        assert launch["shared_bytes"] == launch["threads"] // 32 * 4
    else:
        notes = " ".join(tool("llvm-readelf", "--notes", kernel.with_suffix(".hsaco")).split())
        assert f".vgpr_count: {launch['registers']} " in notes
        assert f".group_segment_fixed_size: {launch['shared_bytes']} " in notes
        assert f".max_flat_workgroup_size: {launch['threads']} " in notes


def test_equal_regions_compile_once_and_progress_is_shown(fusible):
    model = DATA / "models/llama_dynamo18_f16.onnx"
    done = fusible("compile", model, "--target", "sm_90", "-o", "kernels")
    uses = [json.loads(file.read_text())["uses"] for file in (fusible.folder / "kernels").glob("*.json")]
    regions = int(re.search(r"(\d+) regions", fusible("rewrite", model, "--target", "sm_90").stdout)[1])
    assert len(uses) < sum(uses) == regions
    assert re.findall(r"\[(\d+)/(\d+)\]", done.stderr) == [(str(n + 1), str(len(uses))) for n in range(len(uses))]


def test_the_same_model_gives_the_same_bytes(fusible):
    norm = Norm(fusible)

    def files(target):
        kernel = norm.compile(target, env={"FUSIBLE_CACHE_DIR": "none", "FUSIBLE_CACHE_MB": "0"})
        contents = {file.name: file.read_bytes() for file in kernel.parent.iterdir()}
        shutil.rmtree(kernel.parent)
        return contents

    for target in STAGES:
        assert files(target) == files(target)


@pytest.mark.parametrize(("target", "extension", "binary"), GPU_FILES)
def test_an_edited_source_is_compiled_and_run(fusible, target, extension, binary):
    norm = Norm(fusible)
    kernel = norm.compile(target)
    before = {suffix: kernel.with_suffix(suffix).read_bytes() for suffix in (binary, ".inc")}
    edit(kernel.with_suffix(extension), STORE, DOUBLING_STORE.format("2 * lanes[i]"))
    fusible("compile", kernel.with_suffix(extension))
    assert all(kernel.with_suffix(suffix).read_bytes() != content for suffix, content in before.items())
    assert norm.gives("--target", target, "--simulate", "--kernels", "kernels", times=2)


@pytest.mark.parametrize(
    ("target", "assembly", "binary", "old", "new", "shown"),
    [
        ("sm_90", ".ptx", ".cubin", "ret;", "nanosleep.u32 1; ret;", "NANOSLEEP"),
        ("gfx942", ".s", ".hsaco", "\ts_endpgm", "\ts_sleep 5\n\ts_endpgm", "s_sleep 5"),
    ],
)
def test_edited_assembly_reaches_the_binary(fusible, target, assembly, binary, old, new, shown):
    norm = Norm(fusible)
    kernel = norm.compile(target)
    edit(kernel.with_suffix(assembly), old, new)
    fusible("compile", kernel.with_suffix(assembly), "-o", "elsewhere")
    assert shown not in instructions(kernel.with_suffix(binary))
    moved = fusible.folder / "elsewhere" / kernel.name
    assert shown in instructions(moved.with_suffix(binary))
    assert metadata(moved)["launches"][0]["registers"] > 0
    refusal = norm.start("--target", target, "--simulate", "--kernels", "elsewhere", status=2)
    assert "--simulate runs only source" in refusal.stderr


def test_edited_llvm_runs_on_the_cpu_once_it_is_compiled(fusible):
    norm = Norm(fusible)
    source = norm.compile("cpu").with_suffix(".ll")
    edit(source, "4.096000e+03", "1.638400e+04")
    refusal = norm.start("--target", "cpu", "--kernels", "kernels", status=2)
    assert f"{source.name}: it has changed since it was compiled" in refusal.stderr
    fusible("compile", source)
    assert norm.gives("--target", "cpu", "--kernels", "kernels", times=2)


def test_a_source_on_its_own_needs_a_target(fusible):
    source = Norm(fusible).compile("sm_90").with_suffix(".cu").rename(fusible.folder / "mine.cu")
    assert "needs a --target" in fusible("compile", source, status=2).stderr
    fusible("compile", source, "--target", "sm_100")
    assert "sm_100" in instructions(source.with_suffix(".cubin"))


@pytest.mark.parametrize(("target", "extension", "binary"), GPU_FILES)
def test_a_bad_edit_is_named_and_loses_nothing(fusible, target, extension, binary):
    kernel = Norm(fusible).compile(target)
    source = kernel.with_suffix(extension)
    edit(source, "  await_inputs();\n", "  no_such_function();\n")
    before = {file: file.read_bytes() for file in kernel.parent.iterdir()}
    error = fusible("compile", source, status=2).stderr
    assert str(source) in error and "no_such_function" in error
    assert {file: file.read_bytes() for file in kernel.parent.iterdir()} == before


@pytest.mark.parametrize(("target", "extension", "limit"), [("sm_90", ".cu", 49152), ("gfx942", ".hip", 65536)])
def test_too_much_shared_memory_is_refused_with_both_numbers(fusible, target, extension, limit):
    source = Norm(fusible).compile(target).with_suffix(extension)
    source.write_text(re.sub(r"(SHARED f32 shared0)\[\d+\]", r"\1[100000]", source.read_text()))
    error = fusible("compile", source, status=2).stderr
    assert "400000" in error and str(limit) in error


@pytest.mark.parametrize(("target", "extension", "binary"), GPU_FILES)
def test_device_source_is_linked(fusible, target, extension, binary):
    norm = Norm(fusible)
    source = norm.compile(target).with_suffix(extension)
    library = call_twice(source)
    assert "twice" in fusible("compile", source, status=2).stderr
    fusible("compile", source, "--link", library)
    assert norm.gives("--target", target, "--simulate", "--kernels", "kernels", "--link", library, times=2)

    doubling = source.with_suffix(binary).read_bytes()
    edit(library, "2 * x", "3 * x")
    assert "cached" not in fusible("compile", source, "--link", library).stdout
    assert source.with_suffix(binary).read_bytes() != doubling


def test_bitcode_is_linked(fusible):
    source = Norm(fusible).compile("gfx942").with_suffix(".hip")
    library = call_twice(source)
    edit(library, "2 * x", "__builtin_amdgcn_sinf(x)")
    device = ["-x", "hip", "--offload-arch=gfx942", "--offload-device-only", "--no-gpu-bundle-output", "-fgpu-rdc"]
    tool(
        "clang++",
        *device,
        "-nogpuinc",
        "-nogpulib",
        "-O1",
        "-emit-llvm",
        "-c",
        library,
        "-o",
        library.with_suffix(".bc"),
    )
    fusible("compile", source, "--link", library.with_suffix(".bc"))
    assert "v_sin_f32" in instructions(source.with_suffix(".hsaco"))


def test_a_linked_kernel_runs_on_the_gpu(fusible, nvidia_target):
    norm = Norm(fusible)
    source = norm.compile(nvidia_target).with_suffix(".cu")
    fusible("compile", source, "--link", call_twice(source))
    assert norm.gives("--kernels", "kernels", times=2)


def test_hiprtc_stands_in_for_clang(fusible):
    norm, environment = Norm(fusible), {"FUSIBLE_HIP_COMPILER": "hiprtc"}
    kernel = norm.compile("gfx942", env=environment)
    assert metadata(kernel)["compiler"].startswith("hipRTC")
    assert "global_load_dwordx4" in instructions(kernel.with_suffix(".hsaco"))
    refusal = fusible("compile", "norm.fuse", "--target", "gfx950", "-o", "none", env=environment, status=2)
    assert "gfx950 needs clang" in refusal.stderr


def test_a_missing_temporary_folder_is_named(fusible, write):
    model, missing = write("gate.fuse", "graph (x: f32[8, 64]) { return silu(x) }"), fusible.folder / "missing"
    refusal = fusible("compile", model, "--target", "gfx942", "-o", "out", env={"TMPDIR": str(missing)}, status=2)
    assert f"cannot create {missing}" in refusal.stderr


def test_the_clang_of_rocm_path_comes_first(fusible):
    wrapper = fusible.folder / "rocm/llvm/bin/clang++"
    wrapper.parent.mkdir(parents=True)
    wrapper.write_text('#!/bin/sh\n[ "$1" = --version ] && echo "the clang of ROCM_PATH" || exec clang++ "$@"\n')
    wrapper.chmod(0o755)
    kernel = Norm(fusible).compile("gfx90a", env={"ROCM_PATH": str(fusible.folder / "rocm")})
    assert metadata(kernel)["compiler"].startswith("the clang of ROCM_PATH")


def test_a_folder_of_another_format_or_target_is_refused(fusible):
    norm = Norm(fusible)
    kernel = norm.compile("sm_90")
    assert "it is for sm_90, not cpu" in norm.start("--target", "cpu", "--kernels", "kernels", status=2).stderr
    edit(kernel.with_suffix(".json"), '"format": 4', '"format": 5')
    assert (
        "its format is 5, and this version reads 3 to 4"
        in fusible("compile", kernel.with_suffix(".cu"), status=2).stderr
    )


@pytest.mark.parametrize("target", STAGES)
def test_names_stay_text(fusible, write, target):
    hostile = r"`../a */ \n#error name \\`"
    text = norm_graph(64).replace("rows", hostile).replace("norm", hostile).replace("w", f"`w{hostile[1:]}", 1)
    text = text.replace(", w)", f", `w{hostile[1:]})").replace("* w\n", f"* `w{hostile[1:]}\n")
    fusible("compile", write("model.fuse", text), "--target", target, "-o", "deep/kernels")
    assert [path.name for path in (fusible.folder / "deep").iterdir()] == ["kernels"]
    for file in (fusible.folder / "deep/kernels").iterdir():
        assert re.fullmatch(r"[A-Za-z]\w*\.\w+", file.name)
        assert b"\n#error" not in file.read_bytes()


def test_bad_usage_leaves_no_folder(fusible, write):
    model = write("norm.fuse", norm_graph())
    assert "-o DIR" in fusible("compile", model, "--target", "sm_90", status=2).stderr
    assert "sm_35" in fusible("compile", model, "--target", "sm_35", "-o", "kernels", status=2).stderr
    assert (
        "lost.cu"
        in fusible("compile", model, "--target", "sm_90", "-o", "kernels", "--link", "lost.cu", status=2).stderr
    )
    assert not (fusible.folder / "kernels").exists()


@pytest.mark.parametrize(("target", "extension", "binary"), GPU_FILES)
def test_a_change_in_an_included_file_reaches_the_binary(fusible, write, target, extension, binary):
    source = Norm(fusible).compile(target).with_suffix(extension)
    edit(source, STORE, DOUBLING_STORE.format("FACTOR * lanes[i]"))
    source.write_text(f'# include "{fusible.folder}/factor.h"\n{source.read_text()}')
    binaries = set()
    for factor in (3, 5):
        write("factor.h", f"#define FACTOR {factor}\n")
        fusible("compile", source)
        binaries.add(source.with_suffix(binary).read_bytes())
    assert len(binaries) == 2


def test_a_second_target_does_not_replace_the_first(fusible):
    norm = Norm(fusible)
    kernel = norm.compile("sm_90")
    before = {file: file.read_bytes() for file in kernel.parent.iterdir()}
    fusible("compile", "norm.fuse", "--target", "cpu", "-o", "other")
    for arguments in (["norm.fuse", "--target", "cpu"], [f"other/{kernel.name}.ll"]):
        error = fusible("compile", *arguments, "-o", "kernels", status=2).stderr
        assert f"{kernel.name}.json: it is for sm_90, and compiling for cpu would replace it" in error
    assert {file: file.read_bytes() for file in kernel.parent.iterdir()} == before
    assert norm.compile("sm_90") == kernel
