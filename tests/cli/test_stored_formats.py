"""What an earlier release stored still opens, and gives right results."""

import json
import re
import shutil

import pytest
from kernel_samples import DATA, Norm, edit, metadata

FORMAT_1 = DATA / "format_1"
SIMULATED = "--target", "sm_90", "--simulate"


def checked(table):
    return [line.split()[1] for line in table.splitlines() if line.startswith("kernel ")]


def test_a_kernel_folder_of_format_1_runs_whole(fusible):
    folder = shutil.copytree(FORMAT_1 / "kernels", fusible.folder / "kernels")
    command = "verify", FORMAT_1 / "model.fuse", "--kernels", folder, *SIMULATED
    assert checked(fusible(*command).stdout) == ["rms_norm", "matmul_epilogue", "attention"]
    for source in folder.glob("*.cu"):
        edit(source, "namespace fusible {\n", "#error this file is used\nnamespace fusible {\n")
        assert source.name in fusible(*command, status=2).stderr
        shutil.copy(FORMAT_1 / "kernels" / source.name, source)


def test_a_rewritten_model_of_format_1_keeps_its_regions(fusible):
    table = fusible("verify", FORMAT_1 / "rewritten.onnxtxt", "--no-std", "--target", "cpu").stdout
    assert checked(table) == ["rms_norm", "matmul_epilogue", "matmul_epilogue_1", "attention"]


PRODUCT_INTO_CACHE = """graph (x: bf16[t, 64], w: bf16[64, 128], cache: bf16[300, 128], slots: i64[t]) {
  region product(x, w, cache, slots) {
    y = scatter(cache, slots, relu(matmul(x, w)), axis=0)
    return y
  }
  return y
}"""


@pytest.mark.parametrize("format", [2, 3])
def test_a_folder_with_a_core_and_an_update_in_place_runs(fusible, write, format):
    model = write("model.fuse", PRODUCT_INTO_CACHE)
    fusible("compile", model, "--target", "sm_90", "-o", "kernels")
    (file,) = (fusible.folder / "kernels").glob("*.json")
    described = json.loads(file.read_text()) | {"format": format}
    assert any(launch["maps"] for launch in described["launches"])
    assert [buffer["in_place_of"] for buffer in described["buffers"] if "in_place_of" in buffer] == [2]
    for part in described["launches"] + described["buffers"] if format == 2 else []:
        for added_in_format_3 in ["maps", "persistent", "in_place_of"]:
            part.pop(added_in_format_3, None)
    file.write_text(json.dumps(described))
    assert checked(fusible("verify", model, "--kernels", "kernels", *SIMULATED).stdout) == ["product"]


def test_a_folder_runs_as_it_says_whatever_the_generator_would_now_make(fusible):
    norm = Norm(fusible)
    kernel = norm.compile("sm_90")
    source = kernel.with_suffix(".cu")
    before, first, second, after = re.fullmatch(
        r"(.*?_0\(\n)([^\n]*\n)([^\n]*\n)(.*)", source.read_text(), re.S
    ).groups()
    source.write_text(before + second + first + after)
    described = metadata(kernel) | {"program": "another"}
    buffers = described["launches"][0]["buffers"]
    buffers[0], buffers[1] = buffers[1], buffers[0]
    kernel.with_suffix(".json").write_text(json.dumps(described))
    assert norm.gives("--kernels", "kernels", *SIMULATED)
    refusal = norm.start("--kernels", "kernels", "--numerics", "exact", *SIMULATED, status=2)
    assert "it was written with other numerics" in refusal.stderr


@pytest.mark.parametrize(
    ("part", "key", "value", "cause"),
    [
        ("launches", "buffers", [0, 1, 7], "is not valid"),
        ("launches", "threads", 0, "is not valid"),
        ("launches", "blocks", "rows +", "expected"),
        ("launches", "arguments", ["1.5"], "expected an integer"),
        ("buffers", "alignment", 0, "buffer 0 is not valid"),
        ("buffers", "in_place_of", 9, "buffer 0 is not valid"),
    ],
)
def test_damaged_metadata_is_named(fusible, part, key, value, cause):
    norm = Norm(fusible)
    kernel = norm.compile("cpu")
    described = metadata(kernel)
    described[part][0][key] = value
    kernel.with_suffix(".json").write_text(json.dumps(described))
    error = norm.start("--target", "cpu", "--kernels", "kernels", status=2).stderr
    assert f"{kernel.name}.json" in error
    assert cause in error
