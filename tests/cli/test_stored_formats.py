"""What an earlier release stored still opens, and gives right results."""

import json
import platform
import shutil

import pytest
from kernel_samples import DATA, edit, kernel_cases

FORMAT_1 = DATA / "format_1"
FORMAT_3 = DATA / "format_3"
LAYER = FORMAT_3 / "layer.fuse"
BLOCK = FORMAT_3 / "block.onnxtxt"
USES = {
    LAYER: {"rms_norm": 2, "look_up": 1, "cache_write": 1, "centre": 1, "matmul_epilogue": 1},
    BLOCK: {"rms_norm": 1},
}
# They would fuse other nodes than the folders' kernels do.
OTHER_RULES = """
rule scaled { match y = x * z  fuse }
rule activated { match y = tanh(x)  fuse }
"""

needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the stored kernels are for x86-64")
each_model = pytest.mark.parametrize("model", USES, ids=lambda model: model.stem)


def copy_of(fusible, name):
    return shutil.copytree(FORMAT_3 / name, fusible.folder / "kernels", dirs_exist_ok=True)


def test_a_graph_of_version_1_is_read(fusible):
    assert set(kernel_cases(fusible, FORMAT_1 / "model.fuse", "--target", "cpu")) >= {"rms_norm", "attention"}


def test_a_rewritten_model_of_format_1_keeps_its_regions(fusible):
    found = kernel_cases(fusible, FORMAT_1 / "rewritten.onnxtxt", "--no-std", "--target", "cpu")
    assert list(found) == ["rms_norm", "matmul_epilogue", "matmul_epilogue_1", "attention"]


@needs_x86
@each_model
@pytest.mark.parametrize("rules", [[], ["--no-std"], ["--no-std", "-p", "other.fuse"]], ids=["std", "none", "other"])
def test_a_cpu_folder_of_format_3_runs_whatever_the_rules(fusible, write, model, rules):
    write("other.fuse", OTHER_RULES)
    assert kernel_cases(fusible, model, "--kernels", FORMAT_3 / f"{model.stem}_cpu", *rules) == USES[model]


@each_model
def test_a_cuda_folder_of_format_3_runs_in_the_simulator(fusible, model):
    folder = copy_of(fusible, f"{model.stem}_sm_90")
    arguments = model, "--kernels", folder, "--no-std", "--simulate"
    assert kernel_cases(fusible, *arguments) == USES[model]
    for source in folder.glob("*.cu"):
        text = source.read_text()
        edit(source, "namespace fusible {\n", "#error this file is used\nnamespace fusible {\n")
        assert source.name in fusible("verify", *arguments, status=2).stderr
        source.write_text(text)


@each_model
def test_a_cuda_folder_of_format_3_runs_on_the_gpu(fusible, model, nvidia_target):
    if nvidia_target != "sm_90":
        pytest.skip("the stored kernels are for sm_90")
    arguments = model, "--kernels", FORMAT_3 / f"{model.stem}_sm_90", "--no-std"
    assert kernel_cases(fusible, *arguments) == USES[model]
    fusible("bench", *arguments)


@needs_x86
@pytest.mark.parametrize(
    ("symbol", "flags"), [("rows", []), ("tokens", ["--dim", "tokens=7"]), ("rows", ["--assume", "rows % 4 == 0"])]
)
def test_a_folder_of_format_3_takes_renamed_and_narrower_sizes(fusible, write, symbol, flags):
    model = write("layer.fuse", LAYER.read_text().replace("tokens", symbol))
    assert kernel_cases(fusible, model, "--kernels", FORMAT_3 / "layer_cpu", "--no-std", *flags) == USES[LAYER]


@needs_x86
def test_a_folder_of_format_3_keeps_to_the_sizes_that_it_was_compiled_for(fusible):
    arguments = "verify", BLOCK, "--kernels", FORMAT_3 / "block_cpu"
    fusible(*arguments, "--dim", "batch=8")
    assert "it was compiled for other sizes" in fusible(*arguments, "--dim", "batch=9", status=2).stderr


@needs_x86
def test_a_region_of_format_3_that_a_rewrite_built_needs_that_rewrite(fusible):
    arguments = BLOCK, "--kernels", FORMAT_3 / "rewritten_cpu"
    rules = "-p", FORMAT_3 / "block_rules.fuse", "--disable", "logistic"
    assert kernel_cases(fusible, *arguments, *rules) == {"logistic": 1}
    assert "logistic_e05d231614c1 fits nowhere in the model" in fusible("verify", *arguments, status=2).stderr


@needs_x86
def test_a_region_of_format_3_that_a_standard_rewrite_built_needs_no_rules(fusible):
    found = kernel_cases(fusible, FORMAT_3 / "router.fuse", "--kernels", FORMAT_3 / "router_cpu", "--no-std")
    assert found == {"norm_pad": 1, "matmul_epilogue": 1}


@needs_x86
def test_a_folder_of_format_3_runs_with_the_meanings_that_its_operators_had(fusible):
    done = fusible("verify", FORMAT_3 / "attention.onnxtxt", "--kernels", FORMAT_3 / "attention_cpu", "--no-std")
    assert "kernel attention" in done.stdout
    assert "as version 0.1.0 did" in done.stderr


@pytest.mark.parametrize(("old", "new"), [("* 8", "* 9"), ("f32[40, 64]", "f32[41, 64]"), ("ids: i64", "ids: i32")])
def test_a_kernel_of_format_3_that_fits_nowhere_is_an_error(fusible, write, old, new):
    model = write("layer.fuse", LAYER.read_text().replace(old, new))
    rules = "-p", FORMAT_3 / "layer_rules.fuse"
    error = fusible("verify", model, "--kernels", FORMAT_3 / "layer_cpu", *rules, status=2).stderr
    assert "layer_cpu: its kernel look_up_39652d32b14a fits nowhere in the model" in error


@needs_x86
def test_the_rules_pick_a_model_from_a_folder_of_format_3_that_has_several(fusible):
    copy_of(fusible, "layer_cpu")
    arguments = "verify", BLOCK, "--kernels", copy_of(fusible, "block_cpu"), "--dim", "batch=1:8"
    assert "look_up_39652d32b14a does not run" in fusible(*arguments).stderr
    assert "fits nowhere" in fusible(*arguments, "--no-std", status=2).stderr


@needs_x86
def test_a_folder_of_format_3_takes_an_edit_and_a_further_model(fusible):
    folder = copy_of(fusible, "layer_cpu")
    assert "the folder holds no graph" in fusible("verify", folder, status=2).stderr
    fusible("compile", BLOCK, "--target", "cpu", "-o", folder)
    assert kernel_cases(fusible, folder) == USES[BLOCK]
    assert kernel_cases(fusible, LAYER, "--kernels", folder, "--no-std") == USES[LAYER]
    source = folder / "look_up_39652d32b14a.ll"
    edit(source, "8.000000e+00", "9.000000e+00")
    fusible("compile", source)
    assert "WRONG" in fusible("verify", LAYER, "--kernels", folder, status=1).stdout


@pytest.mark.parametrize("format", [1, 2, 5])
def test_a_folder_of_no_released_format_is_refused(fusible, format):
    (file,) = copy_of(fusible, "block_cpu").glob("*.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": format}))
    error = fusible("verify", BLOCK, "--kernels", "kernels", status=2).stderr
    assert f"{file.name}: its format is {format}, and this version reads 3 to 4; compile the model again" in error
