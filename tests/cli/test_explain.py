"""`--explain` and `--tune`, and the cost model's search for slow kernels."""

import json

STANDARDIZE = """
graph (x: bf16[16384, 1024]) {
  region standardize(x) {
    d = cast(x, f32) - mean(cast(x, f32), axis=0)
    y = cast(d * rsqrt(mean(square(d), axis=0) + 1e-5), bf16)
    return y
  }
  return y
}
"""
INPUT_BYTES = 16384 * 1024 * 2


def test_compile_explains_each_launch_without_a_gpu(fusible, write):
    flags = write("graph.fuse", STANDARDIZE), "--no-std", "--target", "sm_90", "--explain"
    (kernel,) = json.loads(fusible("compile", *flags, "--json").stdout)["kernels"]
    first, _, last = kernel["launches"]
    assert INPUT_BYTES < first["bytes"] < 1.05 * INPUT_BYTES
    assert first["materialised"] and not last["materialised"]
    assert first["estimated_microseconds"] < last["estimated_microseconds"]
    text = fusible("compile", *flags).stdout
    assert first["schedule"] in text and first["materialised"][0] in text


def test_tuning_takes_any_kernel_and_keeps_it_right(fusible, write, tmp_path):
    flags = write("graph.fuse", STANDARDIZE.replace("16384, 1024", "2048, 64")), "--no-std"
    cache = {"FUSIBLE_CACHE_DIR": str(tmp_path / "cache")}
    assert "schedule" in fusible("bench", *flags, "--tune", "--explain", env=cache).stdout
    fusible("verify", *flags, env=cache)


def test_the_cost_model_expects_no_random_region_to_be_far_slower_than_a_copy(fusible, root, monkeypatch):
    monkeypatch.syspath_prepend(root / "bench")
    import cliffs

    results = cliffs.measure([cliffs.random_region(seed) for seed in range(200)], True, "sm_90", fusible.path)
    assert [result.region.name for result in results if result.over_copy > 4] == []
    assert sum(result.over_copy <= 2 for result in results) >= 180


def test_a_matmul_moves_both_operands_and_its_result(fusible, write):
    product = """graph (x: f16[4096, 512], w: f16[512, 1024]) {
      region product(x, w) {
        y = matmul(x, w)
        return y
      }
      return y
    }"""
    flags = write("graph.fuse", product), "--no-std", "--target", "sm_90", "--explain", "--json"
    (kernel,) = json.loads(fusible("compile", *flags).stdout)["kernels"]
    assert [launch["bytes"] for launch in kernel["launches"]] == [2 * (4096 * 512 + 512 * 1024 + 4096 * 1024)]
