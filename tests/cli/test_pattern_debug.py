import json
import os
import pty
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

DATA = Path(__file__).resolve().parent.parent / "data"
LLAMA = DATA / "models" / "llama_dynamo18_f32.onnx"
CUBED = "rule cubed {\n  match y = x * rsqrt(mean(pow(x, 3), axis=-1) + eps) * w\n  fuse\n}\n"
ODD_NAME = '</script><img src=x onerror="document.title=1">&amp;\x1b[31m\\N'
ODD_GRAPH = r"""graph (x: f32[t, 8], w: f32[8]) {
  `</script><img src=x onerror="document.title=1">&amp;\x1b[31m\\N` = pow(x, 4)
  return x / sqrt(mean(`</script><img src=x onerror="document.title=1">&amp;\x1b[31m\\N`, axis=-1) + 1e-6) * w
}"""


def explanations(pattern_debug, *arguments):
    return json.loads(pattern_debug("why", *arguments, "--json").stdout)["explanations"]


def test_why_groups_the_places_and_its_fix_works(pattern_debug, fusible, write):
    first = explanations(pattern_debug, LLAMA, "-p", write("mine.fuse", CUBED))[0]
    assert (first["rule"], first["cause"], first["expected"], first["found"]) == ("cubed", "constant", "3", "2")
    assert [place["node"] for place in first["places"]] == [f"node_pow_{i}" for i in range(1, 6)]
    assert (first["span"]["line"], first["span"]["column"]) == (2, 35)

    fix = first["fix"]
    mended = write("mended.fuse", CUBED[: fix["span"]["begin"]] + fix["text"] + CUBED[fix["span"]["end"] :])
    fusible("rewrite", LLAMA, "-p", mended, "--expect", f"cubed={fix['matches']}")
    assert fix["matches"] == 5


@pytest.mark.parametrize("model", ["llama_legacy14_f16", "bert_dynamo18_f32", "gemma2_dynamo18_f32"])
def test_a_model_that_fuses_well_has_no_close_miss(pattern_debug, model):
    found = explanations(pattern_debug, DATA / "models" / f"{model}.onnx", "--target", "cpu")
    assert [each["message"] for each in found if not each["faint"] and each["cause"] != "declined"] == []


@pytest.mark.parametrize(
    ("trap", "cause", "node"),
    [
        ("exponent_not_two", "constant", "sq"),
        ("wrong_axis_rmsnorm", "axis", "ms"),
        ("broadcast_scale_grows_output", "shape", "y"),
        ("multi_output_cycle", "refused", "y"),
    ],
)
def test_why_explains_a_trap_on_one_screen(pattern_debug, trap, cause, node):
    model = DATA / "traps" / f"{trap}.onnxtxt"
    first = explanations(pattern_debug, model)[0]
    assert (first["cause"], first["places"][0]["node"]) == (cause, node)
    assert len(pattern_debug("why", model, "--limit", "1").stdout.splitlines()) <= 30


def test_the_flag_that_why_gives_settles_the_guard(pattern_debug, fusible, write):
    rule = write("mine.fuse", "rule wide { match y = silu(x: [.., s, h]) * up where s % 8 == 0 fuse }")
    assert "--assume 'sequence % 8 == 0' would settle it" in pattern_debug("why", LLAMA, "-p", rule).stdout
    fusible("rewrite", LLAMA, "-p", rule, "--assume", "sequence % 8 == 0", "--expect", "wide=2")


@pytest.mark.parametrize(
    ("step", "agrees"),
    [("max({}, 1e-5)", False), ("min({}, 50)", False), ("min({}, 1e9)", False), ("max({}, 0)", True)],
)
def test_a_spelling_is_offered_only_if_it_agrees_at_every_magnitude(pattern_debug, write, step, agrees):
    rules = write("mine.fuse", "op size(x) = sqrt(abs(x))\nrule mine { match y = exp(size(x)) fuse }")
    model = write("model.fuse", f"graph (x: f32[8]) {{ return exp(sqrt({step.format('abs(x)')})) }}")
    said = pattern_debug("why", model, "-p", rules, "--no-std").stdout
    assert "did not fire" in said
    assert ("op size(x) |=" in said) == agrees


def test_why_at_a_node_tells_only_of_that_node(pattern_debug, write):
    rule = write("mine.fuse", CUBED)
    first = explanations(pattern_debug, LLAMA, "-p", rule, "--at", "pow_3")[0]
    assert [place["node"] for place in first["places"]] == ["node_pow_3"]


@pytest.mark.parametrize("command", ["why", "trace"])
def test_a_misspelt_name_is_an_error_with_a_guess(pattern_debug, command):
    assert "did you mean 'rms_norm'" in pattern_debug(command, LLAMA, "--rule", "rms_nrm", status=2).stderr
    assert "did you mean 'node_silu'" in pattern_debug(command, LLAMA, "--at", "node_sylu", status=2).stderr


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_is_for_terminals(pattern_debug, variables, coloured):
    model = DATA / "traps" / "exponent_not_two.onnxtxt"
    assert "\x1b" not in pattern_debug("why", model).stdout
    ours, theirs = pty.openpty()
    env = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"} | variables
    subprocess.run([pattern_debug.path, "why", model, "--limit", "1"], stdout=theirs, env=env, check=True, timeout=60)
    assert (b"\x1b[" in os.read(ours, 4096)) == coloured
    os.close(ours)
    os.close(theirs)


def test_names_stay_text(pattern_debug, write):
    model = write("odd.fuse", ODD_GRAPH)
    assert explanations(pattern_debug, model)[0]["places"][0]["node"] == ODD_NAME
    for arguments in (["why"], ["why", "--dot"], ["trace", "--rule", "rms_norm", "--at", ODD_NAME], ["suggest"]):
        shown = pattern_debug(*arguments, model).stdout
        assert "\x1b" not in shown
        assert "</script>" in shown


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_reads_the_dot_view(pattern_debug, write):
    def drawn(form, *arguments):
        dot = pattern_debug("why", *arguments, "--dot").stdout
        return subprocess.run(["dot", f"-T{form}"], input=dot.encode(), capture_output=True, check=True).stdout

    picture = ElementTree.fromstring(drawn("svg", write("odd.fuse", ODD_GRAPH)))
    labels = [label.text for label in picture.iterfind(".//{*}text")]
    assert ODD_NAME.replace("\x1b", "\\x1b") in labels
    assert "rms_norm: expected the constant 2, found 4" in labels
    region = json.loads(drawn("json", DATA / "traps" / "baseline_rmsnorm.onnxtxt"))["objects"][0]
    assert (region["label"], len(region["nodes"])) == ("rms_norm", 6)


def test_trace_tells_each_kind_of_step(pattern_debug, write):
    rule = write("mine.fuse", "rule wide { match y = silu(x: [.., h]) * up where h > 8 fuse }")
    trace = json.loads(pattern_debug("trace", LLAMA, "-p", rule, "--rule", "wide", "--json").stdout)
    kinds = {event["event"] for event in trace["events"]}
    assert kinds >= {"pass", "attempt", "bind", "backtrack", "guard", "match", "applied"}
    assert list(trace["rules"]) == ["wide"]
    assert trace["rules"]["wide"]["hits"] == trace["rules"]["wide"]["applied"] == 2


def test_the_three_ways_to_trace_agree(pattern_debug, fusible, write):
    flags = [LLAMA, "-p", write("mine.fuse", CUBED)]
    steps = pattern_debug("trace", *flags, "--at", "node_mul_105").stdout.split("\n\n")[0]
    assert "mine.fuse:2:35: expected the constant 3, found 2" in steps
    assert "applied rms_norm at 'node_mul_105'" in steps
    assert fusible("rewrite", *flags, "--trace", "--at", "node_mul_105").stderr.split("\n\n")[0] == steps
    assert fusible("rewrite", *flags, env={"FUSIBLE_PATTERN_DEBUG": "node_mul_105"}).stderr.rstrip() == steps


def test_tracing_changes_nothing(pattern_debug, fusible, tmp_path):
    fusible("rewrite", LLAMA, "-o", "plain.fuse")
    fusible("rewrite", LLAMA, "-o", "traced.fuse", "--trace")
    assert (tmp_path / "plain.fuse").read_text() == (tmp_path / "traced.fuse").read_text()


def test_a_dump_replays_with_its_options(fusible, tmp_path):
    flags = ["--disable", "add_rms_norm", "--dim", "batch=2", "--target", "gfx942"]
    fusible("rewrite", LLAMA, *flags, "--report", "first.json", env={"FUSIBLE_DUMP": "dumps/new"})
    (dump,) = (tmp_path / "dumps" / "new").iterdir()
    fusible("rewrite", dump, "--report", "again.json")
    first, again = (json.loads((tmp_path / name).read_text()) for name in ("first.json", "again.json"))
    assert first["matches"]
    assert (again["matches"], again["fingerprint"]) == (first["matches"], first["fingerprint"])
    assert "weight([" not in dump.read_text()


def test_a_dump_that_cannot_be_written_does_not_stop_the_host(fusible, write):
    assert "FUSIBLE_DUMP" in fusible("rewrite", LLAMA, env={"FUSIBLE_DUMP": str(write("a_file", ""))}).stderr


@pytest.mark.parametrize(
    ("start", "end", "count"),
    [("embedding", "mul_105", 5), ("linear_4,linear_5", "node_mul_385", 2), ("add_338", "node_Softmax_221", 2)],
)
def test_an_extracted_rule_passes_its_test_and_fits_the_model(pattern_debug, fusible, write, start, end, count):
    rule = write("mine.fuse", pattern_debug("extract", LLAMA, "--from", start, "--to", end).stdout)
    fusible("test", rule)
    fusible("rewrite", LLAMA, "-p", rule, "--expect", f"extracted={count}")


def test_extract_declares_an_unknown_operator(pattern_debug, fusible, write):
    model = write(
        "m.fuse", 'graph (x: f32[t, 8]) { a: f32[t, 8] = my::op(exp(x), mode="fast") @opaque y = a * x return y }'
    )
    fusible("test", write("mine.fuse", pattern_debug("extract", model, "--to", "y").stdout))


def test_extract_needs_a_way(pattern_debug):
    failed = pattern_debug("extract", LLAMA, "--from", "mul_105", "--to", "pow_1", status=2)
    assert "no node computes 'pow_1' from 'mul_105'" in failed.stderr


def test_extract_needs_a_result(pattern_debug, write):
    model = write("m.fuse", "graph (x: f32[8]) { _ = my::log(x) @effects return exp(x) }")
    assert "'my::log' has no result" in pattern_debug("extract", model, "--to", "my::log", status=2).stderr


def onnx_text(signature, body):
    return f'<ir_version: 10, opset_import: ["": 18, "acme": 1]> g {signature} {{ {body} }}'


@pytest.mark.parametrize(
    ("declaration", "reason"),
    [
        ("(x) = x * 2", "it has the attribute 'by', which is not declared"),
        ("(x: f16[..], by: float) = x * by", "'x' of 'acme::Scale' must be f16[..], but is f32[4, 8]"),
        ("(x, by: float) = x * by where by > 5", "no meaning has a guard that holds"),
        ("(x, by: float) = x * by", None),
    ],
)
def test_why_says_how_a_call_differs_from_its_declaration(pattern_debug, write, declaration, reason):
    body = "s = acme.Scale<by = 2.0>(x)  y = Exp(s)"
    model = write("m.onnxtxt", onnx_text("(float[4,8] x) => (float[4,8] y) <float[4,8] s>", body))
    rules = write("mine.fuse", f"extern op acme::Scale{declaration}\nrule mine {{ match y = exp(a * b) fuse }}")
    said = pattern_debug("why", model, "-p", rules).stdout
    assert ("stays opaque" in said) == ("mine once" not in said) == bool(reason)
    assert (reason or "") in said


def test_a_dump_takes_a_meaning_that_its_process_lacked(pattern_debug, fusible, write, tmp_path):
    body = "s = acme.Scale<by = 2.0>(x)  y = Exp(s)"
    model = write("m.onnxtxt", onnx_text("(float[4,8] x) => (float[4,8] y) <float[4,8] s>", body))
    fusible("rewrite", model, env={"FUSIBLE_DUMP": "dumps"})
    (dump,) = (tmp_path / "dumps").iterdir()
    for match in ("exp(a * b)", "exp(acme::Scale(a, by=2))"):
        rules = write(
            "mine.fuse", f"extern op acme::Scale(x, by: float) = x * by\nrule mine {{ match y = {match} fuse }}"
        )
        for graph in (model, dump):
            assert json.loads(pattern_debug("why", graph, "-p", rules, "--json").stdout)["fired"] == {"mine": 1}


def test_why_says_that_a_meaning_gives_another_result(pattern_debug, write):
    model = write("m.fuse", "graph (x: f32[4, 8]) { y: f32[4, 8] = acme::Twice(x) @opaque return y }")
    rules = write("mine.fuse", "extern op acme::Twice(x) = sum(x * 2, axis=-1)")
    assert "it gives f32[4, 8], but the meaning gives f32[4, 1]" in pattern_debug("why", model, "-p", rules).stdout
