"""`generate.py OPTIONS OUTPUT`: greedy tokens from a real vLLM, with what Fusible did in each worker. Both are JSON.

The options are those of `vllm.LLM`, and `fusible_pass`, which has those of `fusible.torch.InductorPass`.
"""

import collections
import json
import os
import sys
import tempfile
import uuid
from pathlib import Path

import psutil
import vllm
from vllm.v1.executor import multiproc_executor, uniproc_executor

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = ["The capital of France is", "def fibonacci(n):\n    if n"]
SMALL = {"max_model_len": 64, "max_num_seqs": 2, "max_num_batched_tokens": 64, "kv_cache_memory_bytes": 32 << 20}
# vLLM's own fusions are for CUDA.
ON_CPU = {"compile_sizes": [], "pass_config": {"fuse_norm_quant": False, "fuse_act_quant": False}}

# Each of vLLM's processes imports this file.
# The newest releases run Llama through Transformers, but vLLM's own, which has its rotary embedding, is still there.
vllm.ModelRegistry.register_model("OwnLlamaForCausalLM", "vllm.model_executor.models.llama:LlamaForCausalLM")
# Release 0.25 would have its ranks meet at PyTorch's TCP store, which listens on every interface.
for executor in (multiproc_executor, uniproc_executor):
    executor.get_distributed_init_method = lambda *_: f"file://{tempfile.gettempdir()}/ranks_{uuid.uuid4().hex}"


class Inspection:
    """vLLM mixes this into its workers."""

    def what_fusible_did(self):
        import fusible.torch
        import fusible.vllm

        matches = [match for report in fusible.torch.reports() for match in report["matches"]]
        return {
            "process": os.getpid(),
            "rules": collections.Counter(match["rule"] for match in matches),
            "taken": fusible.vllm.taken(),
            "kernels": fusible._core.kernel_count(),
        }


def listening_addresses():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return [it.laddr.ip for each in processes for it in each.net_connections() if it.status == psutil.CONN_LISTEN]


def main(options, output):
    config = ON_CPU | options.pop("compilation_config", {})
    if (ours := options.pop("fusible_pass", None)) is not None:
        import fusible.torch

        config["inductor_compile_config"] = {"post_grad_custom_post_pass": fusible.torch.InductorPass(**ours)}
    extension = "generate.Inspection"
    llm = vllm.LLM(MODEL, dtype="float32", compilation_config=config, worker_extension_cls=extension, **SMALL | options)
    greedy = vllm.SamplingParams(temperature=0, max_tokens=8, ignore_eos=True, logprobs=0)
    completions = [result.outputs[0] for result in llm.generate(PROMPTS, greedy, use_tqdm=False)]
    found = {
        "text": [it.text for it in completions],
        "tokens": [list(it.token_ids) for it in completions],
        "logprobs": [step[token].logprob for it in completions for token, step in zip(it.token_ids, it.logprobs)],  # noqa: B905
        "process": os.getpid(),
        "workers": llm.collective_rpc("what_fusible_did"),
        "listening": listening_addresses(),
    }
    output.write_text(json.dumps(found))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), Path(sys.argv[2]))
