"""Running code in a new Python, perhaps compiled for another CPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

AVX2_ONLY = {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
needs_avx2 = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="needs AVX2")


def in_another_process(code, **environment):
    tests = str(Path(__file__).parents[1])
    prelude = f"import sys, logging; logging.basicConfig(level='INFO'); sys.path.insert(0, {tests!r})\n"
    done = subprocess.run(
        [sys.executable, "-c", prelude + code],
        env=os.environ | {"PYTHONIOENCODING": "utf-8"} | environment,
        capture_output=True,
        encoding="utf-8",
        timeout=280,
    )
    assert done.returncode == 0, done.stderr
    return done
