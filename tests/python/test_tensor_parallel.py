"""examples/tensor_parallel.py on real gloo processes, which meet through a file and talk over loopback."""

import subprocess
import sys

import pytest

SHARDED = "add_rms_norm=2 gated_activation=1 rms_norm=1 shard_first_norm=1 shard_next_norm=2"
ONE_SHOT = "gated_activation=1 gather_for_one_shot=3 one_shot_norm=3"


@pytest.mark.parametrize("ranks", [2, 4])
def test_a_parallel_block_equals_the_whole_one(root, tmp_path, child_environment, ranks):
    command = [sys.executable, root / "examples/tensor_parallel.py", f"--init-method=file://{tmp_path}/store"]
    environment = child_environment | {"WORLD_SIZE": str(ranks), "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    processes = [
        subprocess.Popen(command, env=environment | {"RANK": str(rank)}, stdout=subprocess.PIPE, text=True)
        for rank in range(ranks)
    ]
    try:
        said = [process.communicate(timeout=600)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    for rank, text in enumerate(said):
        assert text.splitlines()[-2:] == [f"rank {rank} equals the whole block: {it}" for it in (SHARDED, ONE_SHOT)]
