"""`make demo`."""

import subprocess
import sys


def test_the_demo_prints_what_fused_and_the_error(root):
    done = subprocess.run([sys.executable, root / "examples" / "demo.py"], capture_output=True, text=True, check=True)
    assert "add_rms_norm" in done.stdout and "generated kernels" in done.stdout
