"""Builds the Cython modules with AddressSanitizer and UBSan in a scratch folder, and fuzzes them.

Each engine's `fuzzing.check_one` compares it with its reference on one random batch.
"""

import argparse
import importlib
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TARGETS = ("core", "huggingface", "cubert")
SANITIZE = "-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -O1 -g1"


def build_and_run(options):
    with tempfile.TemporaryDirectory() as scratch:
        sources = shutil.ignore_patterns(".*", "build", "site", "*.so", "__pycache__")
        copy = shutil.copytree(ROOT, Path(scratch, "project"), ignore=sources)
        flags = SANITIZE + (" -DFASTTOK_PORTABLE" if options.portable else "")
        build = dict.fromkeys(("CFLAGS", "CXXFLAGS", "LDFLAGS"), flags)
        environment = {**os.environ, **build, "FASTTOK_REQUIRE_COMPILER": "1"}
        command = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
        subprocess.run(command, cwd=copy, env=environment, check=True)
        runtimes = [
            subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
            for name in ("libasan.so", "libstdc++.so")
        ]
        environment |= {
            "LD_PRELOAD": " ".join(runtimes),
            "ASAN_OPTIONS": "detect_leaks=0",  # Python frees little at exit
            "PYTHONMALLOC": "malloc",  # so that reading past a string's end is seen
            "PYTHONPATH": str(copy),
        }
        command = [sys.executable, "-m", "tests.fuzz", "--built", *sys.argv[1:]]
        return subprocess.run(command, cwd=copy, env=environment).returncode


def fuzz(options):
    for target in options.only or TARGETS:
        check_one = importlib.import_module(f"tests.{target}.fuzzing").check_one
        seed, deadline = options.seed, time.monotonic() + options.seconds
        while time.monotonic() < deadline:
            try:
                check_one(random.Random(seed))
            except Exception:
                print(f"Failed. To repeat: --only {target} --seed {seed}")
                raise
            seed += 1
        print(f"{target}: no fault in {seed - options.seed:,} batches from seed {options.seed}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="for each engine")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9))
    parser.add_argument("--only", action="append", choices=TARGETS)
    parser.add_argument("--portable", action="store_true", help="without vector instructions")
    parser.add_argument("--built", action="store_true", help="fuzz this folder's build as it is")
    arguments = parser.parse_args()
    sys.exit(fuzz(arguments) if arguments.built else build_and_run(arguments))
