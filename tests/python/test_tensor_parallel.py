"""Real gloo processes, which meet through a file and talk over loopback."""

import subprocess
import sys

import pytest
from torch_helpers import needs_gpu

SHARDED = "add_rms_norm=2 gated_activation=1 rms_norm=1 shard_first_norm=1 shard_next_norm=2"
ONE_SHOT = "gated_activation=1 gather_for_one_shot=3 one_shot_norm=3"


@pytest.fixture
def last_lines(child_environment):
    """Runs a script once for each rank, and gives the last lines that each printed."""

    def run(ranks, *arguments, count=1, **variables):
        environment = child_environment | {"WORLD_SIZE": str(ranks), "GLOO_SOCKET_IFNAME": "lo"} | variables
        command = [sys.executable, *arguments]
        processes = [
            subprocess.Popen(command, env=environment | {"RANK": str(rank)}, stdout=subprocess.PIPE, text=True)
            for rank in range(ranks)
        ]
        try:
            return [process.communicate(timeout=600)[0].splitlines()[-count:] for process in processes]
        finally:
            for process in processes:
                process.kill()

    return run


@pytest.mark.parametrize("ranks", [2, 4])
def test_a_parallel_block_equals_the_whole_one(root, tmp_path, last_lines, ranks):
    example = [root / "examples/tensor_parallel.py", f"--init-method=file://{tmp_path}/store"]
    for rank, lines in enumerate(last_lines(ranks, *example, count=2, CUDA_VISIBLE_DEVICES="")):
        assert lines == [f"rank {rank} equals the whole block: {it}" for it in (SHARDED, ONE_SHOT)]


def test_one_shot_and_a_reduce_scatter_that_is_returned(root, tmp_path, last_lines):
    assert last_lines(2, root / "tests/python/ranks.py", tmp_path / "store", "cpu") == [["gather"]] * 2


@needs_gpu
@pytest.mark.parametrize("ranks", [2, 4, 8])
def test_one_shot_reads_symmetric_memory(root, tmp_path, last_lines, ranks):
    """The ranks share one GPU, which PyTorch allows for tests."""
    sharing = {"TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES": "1", "TORCH_SYMM_MEM_DISABLE_MULTICAST": "1"}
    said = last_lines(ranks, root / "tests/python/ranks.py", tmp_path / "store", "cuda:0", **sharing)
    assert said == [["symmetric memory"]] * ranks
