"""Builds the Cython modules with a sanitizer in a scratch folder, and fuzzes them.

Each target's `fuzzing.check_one` compares engines with their references on one random batch.
"""

import argparse
import importlib
import os
import platform
import random
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The last shares every compiled engine among threads.
TARGETS = ("core", "huggingface", "cubert", "faults")
ADDRESS = "-fsanitize=address,undefined -fno-sanitize-recover=all"
# Each build's flags, its sanitizer's library, and its targets.
BUILDS = {
    "address": (ADDRESS, "libasan.so", TARGETS),
    # With the plain loops that serve any CPU but x86-64 and 64-bit ARM.
    "portable": (f"{ADDRESS} -DFASTTOK_PORTABLE", "libasan.so", TARGETS),
    "thread": ("-fsanitize=thread", "libtsan.so", TARGETS[-1:]),
}


def build_and_run(build, options):
    flags, library, targets = BUILDS[build]
    print(f"Building for: {build}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        # With Cython's output, if there is any, and without what was compiled from it.
        sources = shutil.ignore_patterns(".*", "temp.*", "lib.*", "site", "*.so", "__pycache__")
        copy = shutil.copytree(ROOT, Path(scratch, "project"), ignore=sources)
        flags += " -fno-omit-frame-pointer -O1 -g1"
        environment = {**os.environ, **dict.fromkeys(("CFLAGS", "CXXFLAGS", "LDFLAGS"), flags)}
        environment["FASTTOK_REQUIRE_COMPILER"] = "1"
        command = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
        subprocess.run(command, cwd=copy, env=environment, check=True)
        runtimes = [
            subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
            for name in (library, "libstdc++.so")
        ]
        # Its locks are not instrumented, so TSan would take all that they guard for a race.
        Path(scratch, "unseen").write_text("called_from_lib:tokenizers.abi3.so\n")
        settings = {
            "LD_PRELOAD": " ".join(runtimes),
            "ASAN_OPTIONS": "detect_leaks=0",  # Python frees little at exit
            "TSAN_OPTIONS": f"halt_on_error=1:suppressions={scratch}/unseen",
            "TOKENIZERS_PARALLELISM": "false",
            "PYTHONMALLOC": "malloc",  # so that reading past a string's end is seen
            "PYTHONPATH": str(copy),
        }
        # TSan needs the addresses that the kernel would choose without randomizing.
        command = ["setarch", platform.machine(), "-R"] if build == "thread" else []
        command += ["env", *(f"{name}={value}" for name, value in settings.items())]
        command += [sys.executable, "-m", "tests.fuzz", "--built"]
        command += [f"--seconds={options.seconds}", f"--seed={options.seed}"]
        command += [f"--only={target}" for target in options.only or targets]
        return subprocess.run(command, cwd=copy).returncode


def fuzz(options):
    warnings.filterwarnings("ignore", ".*can't be lexed")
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
    parser.add_argument("--seconds", type=float, default=60, help="for each target of each build")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9))
    parser.add_argument("--only", action="append", choices=TARGETS)
    parser.add_argument("--build", action="append", choices=BUILDS, help="default: all")
    parser.add_argument("--built", action="store_true", help="fuzz this folder's build as it is")
    arguments = parser.parse_args()
    if arguments.built:
        sys.exit(fuzz(arguments))
    sys.exit(any(build_and_run(build, arguments) for build in arguments.build or BUILDS))
