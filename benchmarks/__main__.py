"""Runs the benchmarks. On the project's corpora, it then writes the results into the manual."""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import own_data
from benchmarks.harness import ROOT, has_corpus

ALL = [
    *("v1", "words", "v2", "exports", "small_calls", "scaling", "options", "runs"),
    *("pieces", "huggingface", "storage", "cubert", "accuracy"),
]
# Enough for the batches that are timed.
LEAST_ROWS = 1000

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all: {' '.join(ALL)}")
own_data.add_arguments(parser)
options = parser.parse_args()
if unknown := set(options.names) - set(ALL):
    sys.exit(f"No benchmark is called {', '.join(unknown)}. Choose from: {' '.join(ALL)}")
if not (options.data or has_corpus("comments")):
    sys.exit("There is no corpus to measure. Pass a CSV or JSON Lines file: DATA=file.csv")
# Compile to bytecode, as pip did for the other libraries when it installed them.
compileall.compile_dir(ROOT / "fastai_fasttok", quiet=1)
# Only the first process on a machine reads spaCy's patterns from spaCy. Let this be that process.
subprocess.run([sys.executable, "-c", "import fastai_fasttok as f; f.FastTokenizer()"], check=True)
with tempfile.TemporaryDirectory() as scratch:
    if options.data:
        records = own_data.read_records(options, LEAST_ROWS)
        own_data.write_records(records, Path(scratch, "comments.jsonl.gz"))
        os.environ.update(FASTTOK_CORPORA=scratch, FASTTOK_RESULTS=scratch)
    for name in (*(options.names or ALL), *([] if options.data else ["publish"])):
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
