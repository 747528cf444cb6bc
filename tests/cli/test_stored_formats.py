"""What an earlier release stored still opens, and gives right results."""

import shutil

from kernel_samples import DATA, edit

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
