"""Runs the benchmarks named on the command line, or all, then updates the docs from the results."""

import subprocess
import sys

ALL = ("v1", "words", "v2", "extremes", "huggingface", "storage", "cubert", "accuracy")

if unknown := set(sys.argv[1:]) - set(ALL):
    sys.exit(f"No benchmark is called {', '.join(unknown)}. Choose from: {' '.join(ALL)}")
for name in (*(sys.argv[1:] or ALL), "publish"):
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
