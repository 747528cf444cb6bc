"""Times Fusible's own matmul and attention, forced on, against cuBLAS, SDPA and FlexAttention.

    python cores.py [--tokens 16384]

The method is that of timing.py. Fusible's time includes the workload's epilogue, and the rival's has none.
"""

import argparse
from collections.abc import Iterator

import torch
from peers import bare
from timing import INPUT_BYTES, Function, Inputs, assert_close, byte_count, time_together
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from workloads import HEAD, KV_HEADS, Q_HEADS, WORKLOADS, rand

CAP = 30.0


def forced(function: Function) -> Function:
    return torch.compile(function, dynamic=False, fullgraph=True, backend="fusible", options={"cores": "always"})


def soft_capped_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    k, v = (x.repeat_interleave(Q_HEADS // KV_HEADS, dim=1) for x in (k, v))
    scores = torch.tanh(q @ k.mT * (HEAD**-0.5 / CAP)) * CAP
    at = torch.arange(q.shape[2], device=q.device)
    return scores.masked_fill(at[:, None] < at, -torch.inf).softmax(-1) @ v


def soft_capped_flex(tokens: int) -> Function:
    mask = create_block_mask(lambda _b, _h, query, key: query >= key, None, None, tokens, tokens)

    def attend(q: Tensor, k: Tensor, v: Tensor) -> object:
        return flex_attention(q, k, v, lambda score, *_: torch.tanh(score / CAP) * CAP, mask, enable_gqa=True)

    return torch.compile(attend, dynamic=False, fullgraph=True)


def comparisons(tokens: int) -> Iterator[tuple[str, Function, Function, list[Inputs]]]:
    """A name, our function, the rival's, and inputs."""
    for workload in WORKLOADS:
        if workload.family == "memory":
            continue
        first = workload.make_inputs(tokens)
        input_sets = [workload.make_inputs(tokens) for _ in range(max(4, INPUT_BYTES // byte_count(first)))]
        ours = forced(workload.function)
        assert_close(workload.function(*first), ours(*first))
        yield workload.name, ours, bare(workload, input_sets, 0)[0], input_sets
    input_sets = [tuple(rand(1, heads, tokens, HEAD) for heads in (Q_HEADS, KV_HEADS, KV_HEADS)) for _ in range(4)]
    ours, flex = forced(soft_capped_attention), soft_capped_flex(tokens)
    assert_close(flex(*input_sets[0]), ours(*input_sets[0]))
    yield "soft_capped_attention", ours, flex, input_sets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, nargs="+", default=[16384])
    print(torch.cuda.get_device_name(), "torch", torch.__version__)
    for tokens in parser.parse_args().tokens:
        torch._dynamo.reset()
        for name, ours, rival, input_sets in comparisons(tokens):
            times = time_together({"fusible": (ours, input_sets), "rival": (rival, input_sets)})
            share = times["rival"] / times["fusible"]
            print(name, tokens, *(f"{k}_us={v:.1f}" for k, v in times.items()), f"{share:.1%} of its speed", flush=True)


if __name__ == "__main__":
    with torch.no_grad():
        main()
