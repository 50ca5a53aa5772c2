import subprocess
import sys

PROGRAM = """
import sys
import ffccrf, ffccrf.image
assert "torch" not in sys.modules
sys.modules["torch"] = None  # as if it were not installed
import ffccrf.torch
"""


def test_only_ffccrf_torch_needs_pytorch_and_it_says_what_to_install():
    run = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert run.stderr.strip().endswith("Install it with: pip install torch")
