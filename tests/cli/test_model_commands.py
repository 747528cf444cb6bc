"""The frame of the command line, and `rewrite`, `print` and `run`."""

import json
import os
import pty
import re
import shlex
import subprocess

import numpy as np
import onnx
import pytest
from kernel_samples import Norm
from onnx import numpy_helper

NORM = "graph (x: f32[tokens, 64], w: f32[64]) { return rms_norm(x, w, 1e-6) as y }"
GUARDED = """
option least = 1
rule wide { match y = rms_norm(x: [t, h], w, eps) where t % 8 == 0 and h >= least fuse }
"""


@pytest.fixture
def norm(write):
    return write("norm.fuse", NORM).name


def rules_applied(fusible, *arguments):
    fusible("rewrite", *arguments, "--target", "cpu", "--report", "report.json")
    return [match["rule"] for match in json.loads((fusible.folder / "report.json").read_text())["matches"]]


def test_run_evaluates_an_operator_that_a_rule_built_by_its_meaning(fusible, write, tmp_path):
    graph = write("sine.fuse", "graph () { return sin(iota(100, f32)) as y }")
    rules = "extern op my::sine(x: T[..]) = sin(x)  rule mine { match y = sin(x) rewrite y -> my::sine(x) }"
    assert rules_applied(fusible, graph, "-p", write("mine.fuse", rules)) == ["mine"]
    fusible("run", graph, "-p", "mine.fuse", "--target", "cpu", "--outputs", "out")
    result = numpy_helper.to_array(onnx.load_tensor(tmp_path / "out" / "output_0.pb"))
    np.testing.assert_allclose(result, np.sin(np.arange(100)), atol=1e-6)


def test_version_and_help(fusible, pattern_debug):
    assert fusible("--version").stdout.startswith("fusible 0.")
    for program in fusible, pattern_debug:
        for command in program("completion").stdout.split():
            assert "Examples:" in program(command, "--help").stdout
    assert "rewrite" in fusible(status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rewirte", "there is no command 'rewirte'; did you mean 'rewrite'?"),
        ("rewrite", "MODEL is required"),
        ("rewrite missing.onnx", "missing.onnx: cannot read: No such file or directory"),
        ("rewrite norm.fuse -p missing.fuse", "missing.fuse: cannot read"),
        ("rewrite norm.fuse --colour", "--colour"),
        ("rewrite norm.fuse --target sm_1", "gfx942"),
        ("rewrite norm.fuse --dim tokens", "--dim takes NAME=SIZE or NAME=LEAST:MOST, not 'tokens'"),
        ("rewrite norm.fuse --dim tokens=many", "--dim needs a whole number, not 'many'"),
        ("rewrite norm.fuse --dim token=4", "norm.fuse: there is no size 'token'; its sizes are tokens"),
        ("rewrite norm.fuse --dim tokens=9:3", "'tokens' cannot be at least 9 and at most 3"),
        ("rewrite norm.fuse --set colour=1", "there is no option 'colour'"),
        ("rewrite norm.fuse --disable rms_nrom", "did you mean 'rms_norm'?"),
        ("rewrite norm.fuse --expect rms_nrom=1", "did you mean 'rms_norm'?"),
        ("rewrite norm.fuse --report nowhere/report.json", "nowhere/report.json: cannot write"),
    ],
)
def test_bad_usage_exits_2_and_writes_nothing(fusible, norm, arguments, message):
    assert message in fusible(*arguments.split(), "-o", "out.onnx", status=2).stderr
    assert os.listdir(fusible.folder) == [norm]


def test_rewrite_says_what_fused(fusible, norm):
    lines = [line.split() for line in fusible("rewrite", norm, "--target", "cpu").stdout.splitlines()]
    assert lines[1][:3] == ["rms_norm", "fused", "1"]
    assert ["fusion", "1", "1"] in [line[:3] for line in lines]


@pytest.mark.parametrize("output", ["out.onnx", "out.onnxtxt", "out.fuse", "a name with spaces.onnx"])
def test_each_kind_of_output_reads_back(fusible, norm, output):
    fusible("rewrite", norm, "-o", output)
    assert "region rms_norm" in fusible("print", output).stdout


def test_a_missed_expectation_exits_1_and_keeps_the_old_output(fusible, norm, write):
    old = write("out.onnx", "old")
    error = fusible("rewrite", norm, "--expect", "rms_norm=2", "-o", old, status=1).stderr
    assert "expected 2 matches of rms_norm, but found 1" in error
    assert old.read_text() == "old"
    fusible("rewrite", "--expect", "rms_norm=1", "--expect", "layer_norm=0", norm)


GRAPH = "graph (x: f32[8]) { return exp(exp(x)) }"
RULE = "rule mine { match y = exp(exp(x)) fuse }"


@pytest.mark.parametrize(
    ("declaration", "flag", "output"),
    [
        ('import "mine.fuse"', "-o", "mine.fuse"),
        ('import "mine.fuse"', "--report", "mine.fuse"),
        (RULE, "-o", "model.fuse"),
        (f'test "none" {{ {GRAPH} expect rms_norm: 0 }}', "-o", "model.fuse"),
    ],
)
def test_no_output_replaces_what_a_model_declares(fusible, write, declaration, flag, output):
    files = write("mine.fuse", RULE), write("model.fuse", f"{declaration}\n{GRAPH}")
    before = [file.read_text() for file in files]
    assert f"{output}: the file holds rules" in fusible("rewrite", "model.fuse", flag, output, status=2).stderr
    assert [file.read_text() for file in files] == before


def test_a_lone_graph_is_rewritten_in_place(fusible, write):
    model = write("model.fuse", GRAPH)
    fusible("rewrite", model, "-p", write("mine.fuse", RULE), "-o", model)
    assert "region mine" in model.read_text()


def test_a_link_to_a_descriptor_is_written_through(fusible, norm, tmp_path):
    link = tmp_path / "like_dev_stderr"
    link.symlink_to("/proc/self/fd/2")
    command = [fusible.path, "rewrite", norm, "--target", "cpu", "--report", link]
    with (tmp_path / "log").open("w") as log:
        subprocess.run(command, cwd=tmp_path, stderr=log, check=True)
    assert link.is_symlink() and json.loads((tmp_path / "log").read_text())["matches"]


def test_flags_steer_the_rules(fusible, norm, write):
    mine = ["-p", write("mine.fuse", GUARDED), norm, "--no-std"]
    assert rules_applied(fusible, *mine) == []
    assert rules_applied(fusible, *mine, "--dim", "tokens=16") == ["wide"]
    assert rules_applied(fusible, *mine, "--dim", "tokens=8:16") == []
    assert rules_applied(fusible, *mine, "--assume", "tokens % 8 == 0") == ["wide"]
    assert rules_applied(fusible, *mine, "--dim", "tokens=16", "--set", "least=65") == []
    assert rules_applied(fusible, norm, "--disable", "fusion") == []


def test_trace_goes_to_standard_error(fusible, norm):
    done = fusible("rewrite", norm, "--trace", "--rule", "rms_norm")
    assert "tries" in done.stderr
    assert "tries" not in done.stdout


def test_print_shows_regions_only_when_asked(fusible, norm):
    assert "region" not in fusible("print", norm).stdout
    assert "f32[512, 64]" in fusible("print", norm, "--dim", "tokens=512").stdout
    assert "region rms_norm" in fusible("print", norm, "--rewritten").stdout


def save_inputs(folder, *arrays):
    folder.mkdir()
    for i, array in enumerate(arrays):
        onnx.save_tensor(numpy_helper.from_array(array.astype(np.float32)), folder / f"input_{i}.pb")
    return folder


def test_run(fusible, norm):
    x, w = np.arange(192).reshape(3, 64), np.linspace(1, 2, 64)
    inputs = save_inputs(fusible.folder / "in", x, w)
    assert (
        "Ran 1 kernel on cpu" in fusible("run", norm, "--inputs", inputs, "--outputs", "out", "--target", "cpu").stdout
    )
    y = numpy_helper.to_array(onnx.load_tensor(fusible.folder / "out/output_0.pb"))
    np.testing.assert_allclose(y, x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w, rtol=1e-6)


def test_run_names_what_it_cannot_take(fusible, norm, write):
    inputs = save_inputs(fusible.folder / "in", np.ones((3, 63)), np.ones(64))
    error = fusible("run", norm, "--inputs", "in", "--outputs", "out", status=2).stderr
    assert "in: the input 'x' must be f32[tokens, 64], but is f32[3, 63]" in error

    model = write("tag.fuse", "extern op my::tag(x: T[..]) -> T[..] graph (x: f32[3, 63]) { return my::tag(x) }")
    assert (
        "my::tag has no known meaning" in fusible("run", model, "--inputs", inputs, "--outputs", "out", status=2).stderr
    )
    assert not (fusible.folder / "out").exists()


def test_a_full_disk_under_standard_output_is_an_error(fusible, norm):
    with open("/dev/full", "w") as full:
        done = subprocess.run([fusible.path, "print", fusible.folder / norm], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 2
    assert b"No space left" in done.stderr


@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_colour_only_on_a_terminal(fusible, no_color, is_coloured):
    reader, terminal = pty.openpty()
    subprocess.run([fusible.path, "print", "missing.onnx"], stderr=terminal, env=os.environ | {"NO_COLOR": no_color})
    os.close(terminal)
    with os.fdopen(reader, "rb") as screen:
        assert (b"\x1b[" in screen.read1()) == is_coloured
    assert "\x1b" not in fusible("print", "missing.onnx", status=2, env={"NO_COLOR": no_color}).stderr


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("re", ["rewrite"]),
        ("run --ou", ["--outputs"]),
        ("run m.onnx --target gfx94", ["gfx942"]),
        ("run m.onnx --target = gfx94", ["gfx942"]),
        ("run m.onnx --target=gfx94", ["--target=gfx942"]),
        ("run -p m", []),
    ],
)
def test_bash_completes(fusible, line, offers):
    script = f"""
        {fusible("completion", "bash").stdout}
        COMP_WORDS=(fusible {line}); COMP_CWORD={len(line.split())}
        _fusible "$0" "${{COMP_WORDS[-1]}}"
        echo "${{COMPREPLY[@]}}"
    """
    assert subprocess.check_output(["bash", "-c", script, fusible.path], text=True).split() == offers


@pytest.mark.parametrize("page", ["commands.md", "numerics.md"])
def test_the_commands_of_the_page_run(fusible, root, page):
    (fusible.folder / "examples").symlink_to(root / "examples")
    blocks = re.findall(r"^```sh\n(.*?)^```", (root / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    for line in "".join(blocks).splitlines():
        fusible(*shlex.split(line)[1:])


def test_an_extension_may_be_in_upper_case(fusible, write):
    write("GATE.FUSE", "graph g(a: f32[4, 8], b: f32[4, 8]) { return silu(a) * b }")
    fusible("rewrite", "GATE.FUSE", "-o", "OUT.Fuse")
    fusible("rewrite", "OUT.Fuse", "-o", "OUT.ONNXTXT")
    assert "region" in (fusible.folder / "OUT.Fuse").read_text()
    assert "opset_import" in (fusible.folder / "OUT.ONNXTXT").read_text()

    norm = Norm(fusible, 64)
    (fusible.folder / "in.safetensors").rename(fusible.folder / "IN.SAFETENSORS")
    fusible("run", "norm.fuse", "--target", "cpu", "--inputs", "IN.SAFETENSORS", "--outputs", "OUT.SAFETENSORS")
    assert (fusible.folder / "OUT.SAFETENSORS").is_file()
    fusible("compile", norm.compile("cpu").with_suffix(".ll").rename(fusible.folder / "MINE.LL"), "--target", "cpu")
    assert (fusible.folder / "MINE.o").exists()


def test_kernels_for_onnx_runtime_are_for_the_cpu(fusible, root):
    done = fusible("rewrite", root / "examples/llama.onnx", "--onnxruntime-kernels", "--target", "sm_90", status=2)
    assert "for the CPU alone" in done.stderr
