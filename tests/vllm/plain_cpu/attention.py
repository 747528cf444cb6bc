"""The kernels of vLLM's CPU attention back end in plain PyTorch. A cache is [blocks, heads, block size, head size]."""

import functools

import torch
import torch.nn.functional as F


def write_cache(key, value, key_cache, value_cache, slots, *_, **__):
    (tokens,) = (slots[: len(key)] >= 0).nonzero(as_tuple=True)
    blocks, offsets = slots[tokens] // key_cache.shape[2], slots[tokens] % key_cache.shape[2]
    key_cache[blocks, :, offsets], value_cache[blocks, :, offsets] = key[tokens], value[tokens]


def attend(*, query, key_cache, value_cache, output, query_start_loc, seq_lens, scale, block_table, **_):
    starts = query_start_loc.tolist()
    for start, end, length, blocks in zip(starts, starts[1:], seq_lens.tolist(), block_table, strict=False):
        if start == end:
            continue
        used = blocks[: -(-length // key_cache.shape[2])].long()
        keys, values = (cache[used].transpose(0, 1).flatten(1, 2)[:, :length] for cache in (key_cache, value_cache))
        causal = torch.ones(end - start, length, dtype=torch.bool).tril(length - (end - start))
        queries = query[start:end].transpose(0, 1)
        attended = F.scaled_dot_product_attention(queries, keys, values, causal, scale=scale, enable_gqa=True)
        output[start:end] = attended.transpose(0, 1)


@functools.cache
def install():
    from vllm.v1.attention.backends.cpu_attn import CPUAttentionBackendImpl, ops

    ops.cpu_attn_get_scheduler_metadata = lambda *_, **__: None
    ops.cpu_attn_reshape_and_cache, ops.cpu_attention_with_kv_cache = write_cache, attend
    theirs = CPUAttentionBackendImpl.forward

    def forward(self, layer, query, key, value, cache, metadata, output, **options):
        """A warm-up would leave the output unwritten, and Triton's interpreter rejects the NaNs that follow."""
        if metadata is None:
            return output.zero_()
        return theirs(self, layer, query, key, value, cache, metadata, output, **options)

    CPUAttentionBackendImpl.forward = forward
