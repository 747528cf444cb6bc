import pytest
import torch
import torch.nn.functional as F
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_helpers import counts, needs_gpu

import fusible.torch
from fusible.torch import _cudnn_masks

CUDNN = torch.ops.aten._scaled_dot_product_cudnn_attention.default


def biases_of_two_layers(seen, fill=-65504.0, is_causal=False):
    def layers(q, seen):
        for _ in range(2):
            bias = torch.where(seen, torch.full([], 0.0, dtype=q.dtype), torch.full([], fill, dtype=q.dtype))
            q = CUDNN(q, q, q, bias, False, 0.0, is_causal)[0]
        return q

    given = torch.zeros(1, 1, 2, 8, dtype=torch.float16), seen
    module = make_fx(layers, tracing_mode="fake")(*given)
    _cudnn_masks.restore(module.graph)
    calls = module.graph.find_nodes(op="call_function", target=CUDNN)
    module.graph.output_node().args = (list(dict.fromkeys(call.args[3] for call in calls)),)
    module.graph.eliminate_dead_code(lambda node: node.op != "call_function")
    return [bias.tolist() for bias in torch.fx.Interpreter(module).run(*given)]


def test_a_false_becomes_minus_infinity_only_beside_a_key_that_is_seen():
    seen = torch.tensor([[False, True], [False, False]])
    assert biases_of_two_layers(seen) == [[[-torch.inf, 0], [-65504, -65504]]]
    assert biases_of_two_layers(seen, fill=-10000.0) == [[[-10000, 0], [-10000, -10000]]] * 2
    assert biases_of_two_layers(seen, is_causal=True) == [[[-65504, 0], [-65504, -65504]]] * 2


@needs_gpu
@pytest.mark.parametrize("queries", [1, 512])
@pytest.mark.parametrize("is_fused", [False, True])
def test_left_padding_gives_eagers_values_with_either_kernel(queries, is_fused):
    def attend(q, k, v, seen):
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return F.scaled_dot_product_attention(q, k, v, seen)

    q, k, v = (torch.randn(3, 4, rows, 64, device="cuda").bfloat16() for rows in (queries, 1024, 1024))
    keys, first = torch.arange(1024, device="cuda"), torch.tensor([0, 400, 1024], device="cuda").view(3, 1, 1, 1)
    seen = ((keys >= first) & (keys < 640)).repeat(1, 1, queries, 1)
    wanted = attend(q, k, v, seen)
    if is_fused:
        v[:2, :, 768:] = torch.nan  # which is never read
    options = {"cores": "always"} if is_fused else {"standard_rules": False}
    got = torch.compile(attend, backend="fusible", options=options)(q, k, v, seen)
    assert counts(fusible.torch.last_report())["attention"] == is_fused
    torch.testing.assert_close(got, wanted, rtol=0.02, atol=0.02)
