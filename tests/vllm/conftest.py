"""Tests inside a real vLLM, on the CPU. `make test-vllm` runs them in the environment of each release."""

import os
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
PATHS = [Path(os.environ.get("FUSIBLE_BUILD", HERE.parents[1] / "build")) / "python", HERE, HERE.parent / "python"]

sys.path[:0] = map(str, PATHS)
os.environ.pop("FUSIBLE_VLLM", None)
os.environ |= {
    "PYTHONPATH": os.pathsep.join(map(str, PATHS)),
    # Nothing reports, and nothing listens beyond this machine.
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    # There is no GPU, and Triton's few kernels are interpreted.
    "CUDA_VISIBLE_DEVICES": "",
    "TRITON_INTERPRET": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
}
