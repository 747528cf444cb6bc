"""Which slow tests `--slow` picks."""

import re
import subprocess
import sys


def test_a_seed_picks_the_same_hundred_and_another_seed_others(root, write, tmp_path):
    write("conftest.py", (root / "tests/conftest.py").read_text())
    slow = "@pytest.mark.slow\n@pytest.mark.parametrize('n', range(400))\ndef test_slow(n): pass"
    write("test_it.py", f"import pytest\ndef test_quick(): pass\n{slow}")

    def picked(*flags):
        command = [sys.executable, "-m", "pytest", "--collect-only", "-q", *flags]
        listed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
        assert "::test_quick" in listed
        return set(re.findall(r"::test_slow\[(\d+)\]", listed))

    share = picked("--slow=c764bf2")
    assert (len(picked()), len(share), len(picked("--slow=all"))) == (0, 100, 400)
    assert picked("--slow=c764bf2") == share
    assert len(picked("--slow=1aaa314") & share) < 50
