import re

import pytest

SHARDING = """
rule shard {
  match y = rms_norm(all_reduce(x: [t, h], group=g), w, eps)
  where t % world_size == 0
  rewrite y -> all_gather(rms_norm(reduce_scatter(x, axis=0, group=g), w, eps), axis=0, group=g)
}
"""


def verdicts(output):
    return dict(
        re.findall(r"^(?:op|rewrite|fuse|kernel|model) (\w*) .*?  (ok|WRONG|not checked)$", output, re.MULTILINE)
    )


def test_planted_wrong_rules_are_caught(fusible, root):
    output = fusible("verify", "-p", root / "tests/data/verify/wrong.fuse", status=1).stdout
    assert list(verdicts(output).values()) == ["WRONG"] * 16
    assert output.count("but its replacement is") == 16


@pytest.mark.parametrize(
    "text",
    [
        "op silu(x) |= x * sigmoid(1.01 * x)",
        "op spread(x) = reduce_max(x, axis=-1) - reduce_min(x, axis=-1) | reduce_max(abs(x), axis=-1)",
        "op unit(x) = x / sum(x, axis=-1) | x / sum(x, axis=0)",
        "op twice(x) = x * 2 | exp?(x) * 2",
        "op twice(x) = exp?(x) * 2",
    ],
)
def test_a_wrong_spelling_is_caught(fusible, write, text):
    output = fusible("verify", "-p", write("ops.fuse", text), status=1).stdout
    assert "ops.fuse:1:" in output
    assert "but this spelling is" in output


@pytest.mark.parametrize(
    ("match", "replacement"),
    [
        ("cast(cast(x: i32[..], i8), i32)", "x"),
        ("cast(cast(x: i32[..], i16), i32)", "x"),
        ("cast(cast(x: i64[..], i32), i64)", "x"),
        ("min(x, 1000.0)", "x"),
        ("max(x: f32[..], -1e20)", "x"),
        ("min(x: i32[..], 100000)", "x"),
        ("abs(x)", "min(abs(x), 5000.0)"),
        ("select(x >= 0.37, x, 0)", "select(x > 0.37, x, 0)"),
    ],
)
def test_a_rule_that_is_wrong_only_past_a_limit_is_caught(fusible, write, match, replacement):
    rules = write("limit.fuse", f"rule limit {{ match y = {match} rewrite y -> {replacement} }}")
    assert "rule limit changes values" in fusible("verify", "-p", rules, "--no-std", status=1).stdout


def test_a_nan_shows_as_the_error(fusible, write):
    rules = write("eps.fuse", "rule no_eps { match y = x / sqrt(x * x + 1e-12) rewrite y -> x / sqrt(x * x) }")
    output = fusible("verify", "-p", rules, "--no-std", status=1).stdout
    assert re.search(r"^rewrite no_eps +\d+ +nan +nan .* WRONG$", output, re.MULTILINE)
    assert "is nan, but should be 0" in output


def test_right_rules_pass(fusible, root):
    output = fusible("verify", "-p", root / "tests/data/verify/right.fuse", "--target", "cpu").stdout
    assert list(verdicts(output).values()) == ["ok"] * 10


def test_the_counterexample_is_small_and_the_same_each_time(fusible, write):
    rules = write("root.fuse", "rule root {\n  match y = sqrt(x * x)\n  rewrite y -> x\n}\n")
    output = fusible("verify", "-p", rules.name, status=1).stdout
    assert "root.fuse:1:6: error: rule root changes values" in output
    [numbers] = re.findall(r"^  x: \w+\[.*\] = \[?([^]\n]*)", output, re.MULTILINE)
    assert len(numbers.split(", ")) <= 4
    assert "-" in numbers
    assert fusible("verify", "-p", rules.name, status=1).stdout == output


def test_a_rule_that_can_never_apply_fails(fusible, write):
    rules = write("shape.fuse", "rule narrow { match y = x: [4, 6] * 2 rewrite y -> sum(x, axis=-1) }")
    assert "matches but never applies" in fusible("verify", "-p", rules, status=1).stdout


def test_what_cannot_be_checked_is_said(fusible, write):
    rules = write(
        "opaque.fuse",
        """
        extern op my::act(x: T[..]) -> T[..]
        extern fn allowed(n: int) -> bool
        rule no_meaning { match y = silu(x) rewrite y -> my::act(x) }
        rule host_guard { match y = exp(x) where allowed(rank(x)) rewrite y -> x }
        rule no_graph { match y = exp(x) where rank(x) > 20 rewrite y -> x }
        """,
    )
    output = fusible("verify", "-p", rules, status=1).stdout
    assert "nothing was verified" in output
    assert verdicts(output) == dict.fromkeys(["no_meaning", "host_guard", "no_graph"], "not checked")
    assert "my::act has no meaning" in output
    assert "has not supplied 'allowed'" in output


@pytest.mark.parametrize("patterns", [[], ["-p", "onnxruntime.fuse"]], ids=["standard", "onnxruntime"])
def test_the_shipped_rules_pass(fusible, patterns):
    by_rule = verdicts(fusible("verify", *patterns, "--target", "cpu", "--trials", 8).stdout)
    assert "WRONG" not in by_rule.values()
    for_gpus_alone = ("decode_", "leftover_chain", "depthwise_convolution")
    found = [verdict for rule, verdict in by_rule.items() if not rule.startswith(for_gpus_alone)]
    assert found.count("ok") > 0.8 * len(found)  # the rest call operators that have no meaning


def test_collective_rules_run_on_several_ranks(fusible, write):
    flags = ["--set", "world_size=4", "--no-std", "--target", "cpu"]
    assert verdicts(fusible("verify", "-p", write("right.fuse", SHARDING), *flags).stdout) == {"shard": "ok"}

    averaging = "rule average { match y = reduce_scatter(x, axis=0) * 2 rewrite y -> reduce_scatter(x, axis=0) / 2 }"
    assert "on rank 3" in fusible("verify", "-p", write("wrong.fuse", averaging), *flags, status=1).stdout

    model = write("block.fuse", "graph (x: f32[8, 64], w: f32[64]) { return rms_norm(all_reduce(x), w, 1e-6) }")
    output = fusible("verify", model, "-p", "right.fuse", *flags).stdout
    assert re.findall(r"^(before|after) +(\d+) +(\d+)$", output, re.MULTILINE) == [
        ("before", "3072", "2048"),
        ("after", "3072", "512"),
    ]


def test_what_the_ranks_sum_differs_among_them(fusible, write):
    model = write("model.fuse", "graph (x: f32[8, 64]) { return all_reduce(x) * x }")
    rules = write("mine.fuse", "rule alike { match y = all_reduce(x) rewrite y -> x * 4 }")
    fusible("verify", model, "-p", rules, "--set", "world_size=4", "--target", "cpu", status=1)


@pytest.mark.parametrize("model", ["llama_dynamo18_bf16", "llama_kv_dynamo18_f32", "bert_legacy14_f32"])
def test_a_model_passes(fusible, root, model):
    found = verdicts(fusible("verify", root / f"tests/data/models/{model}.onnx", "--target", "cpu").stdout)
    assert len(found) > 2
    assert set(found.values()) == {"ok"}


def test_a_wrong_rewrite_fails_the_model(fusible, root, write):
    rules = write("wrong.fuse", "rule sharper priority 9 { match y = sigmoid(x) * x rewrite y -> relu(x) }")
    output = fusible(
        "verify", root / "examples/llama.onnx", "-p", rules, "--no-std", "--target", "cpu", status=1
    ).stdout
    assert "the model's results changed" in output
    assert "rewritten by sharper" in output


def test_kernels_are_checked_around_an_operator_with_no_meaning(fusible, root):
    found = verdicts(
        fusible("verify", root / "tests/data/traps/intermediate_used_in_if_body.onnxtxt", "--target", "cpu").stdout
    )
    assert list(found.values()) == ["ok", "ok"]


@pytest.mark.parametrize("seed", range(3))
def test_a_match_that_overflows_in_f64_is_no_reference(fusible, write, seed):
    rules = write(
        "mine.fuse",
        """
        rule right { match y = exp(x - log(sum(exp(x), axis=-1)))  rewrite y -> softmax(x) }
        rule plain { match y = exp(x) * (1 / sum(exp(x), axis=-1))  rewrite y -> softmax(x) }
        rule capped { match y = exp(x - log(sum(exp(x), axis=-1)))  rewrite y -> softmax(min(x, 60)) }
        rule overflows { match y = softmax(x)  rewrite y -> exp(x - log(sum(exp(x), axis=-1))) }
        """,
    )
    output = fusible("verify", "-p", rules, "--seed", seed, status=1).stdout
    assert verdicts(output) == {"right": "ok", "plain": "ok", "capped": "WRONG", "overflows": "WRONG"}


def test_a_graph_that_does_not_run_is_not_blamed_on_its_kernel(fusible, write):
    rules = write("mine.fuse", "rule far { match y = exp(gather(x, (at: i64[_]) + 100000, axis=0))  fuse }")
    output = fusible("verify", "-p", rules, "--target", "cpu", status=1).stdout
    assert verdicts(output) == {"far": "not checked"}
    assert "out of range" in output


@pytest.mark.parametrize("seed", [1, 2])
def test_an_invented_graph_that_cannot_run_or_is_empty_blames_no_rule(fusible, seed):
    fusible("verify", "--target", "cpu", "--seed", seed)
