"""Runs each measurement in a fresh process, so that every cache is cold, and keeps the results."""

import ctypes
import functools
import gc
import gzip
import json
import os
import platform
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

from benchmarks.scaled import scaled_texts

ROOT = Path(__file__).resolve().parents[1]
CORPORA = Path(os.environ.get("FASTTOK_CORPORA", ROOT.parent / "shared" / "corpora"))
RESULTS = Path(os.environ.get("FASTTOK_RESULTS", ROOT / "benchmarks" / "results"))
# A library that is needed in two versions is installed in separate folders; see the Makefile.
OVERLAYS = Path(sys.prefix) / "overlays"
_SCRATCH = "FASTTOK_BENCHMARK_SCRATCH"
MANY_ROWS = 1_000_000
PAUSE_SECONDS = 12


def has_corpus(name):
    return (CORPORA / f"{name}.jsonl.gz").exists()


def read_corpus(name):
    """Read a corpus. If `emotions` is missing, `comments` is used in its place."""
    name = "comments" if name == "emotions" and not has_corpus(name) else name
    with gzip.open(CORPORA / f"{name}.jsonl.gz", "rb") as file:
        return [json.loads(line) for line in file]


def read_texts(name):
    return [record["text"] for record in read_corpus(name)]


def read_table(name, rows=None, copies=1):
    """A corpus as a DataFrame, or several copies of it with rare words altered."""
    import pandas as pd

    if copies == 1:
        return pd.DataFrame(read_corpus(name)[:rows])
    # Made once for all of a benchmark's processes, since making it takes longer than they run.
    path = scratch_file(f"{name}-{rows}-{copies}.pkl")
    if not path.exists():
        table = read_table(name, rows)
        tables = [table.assign(text=texts) for texts in scaled_texts(list(table.text), copies)]
        pd.concat(tables, ignore_index=True).to_pickle(path)
    return pd.read_pickle(path)


def scratch_file(name):
    """A file that all of a benchmark's processes share."""
    return Path(os.environ.get(_SCRATCH) or _scratch_folder().name) / name


def measure(work, memory=False, own_time=False, rows=0):
    """Time `work()`. With `memory`, also give the peak that it adds, worker processes included.

    With `own_time`, also give the CPU time of this thread alone. Work on very many `rows` starts
    after a pause.
    """
    gc.collect()
    if memory:
        _release_free_memory()
    if rows >= MANY_ROWS:
        # A virtual machine takes seconds to return freed memory to its host. Until then it is many
        # times cheaper to fill, which would favour a run that follows a larger one.
        time.sleep(PAUSE_SECONDS)
    before = peak = _megabytes() if memory else 0
    finished = threading.Event()

    def watch():
        nonlocal peak
        pause = 0.02
        while not finished.wait(pause):
            began = time.thread_time()
            peak = max(peak, _megabytes())
            # Reading workers' memory is slow, and must not take a core from the work being timed.
            pause = max(0.02, 100 * (time.thread_time() - began))

    watcher = threading.Thread(target=watch, daemon=True)
    if memory:
        watcher.start()
    start, own_start = time.perf_counter(), time.thread_time()
    result = work()
    figures = {"seconds": time.perf_counter() - start}
    if own_time:
        figures["own_seconds"] = time.thread_time() - own_start
    if memory:
        finished.set()
        watcher.join()
        figures["added_mb"] = max(peak, _megabytes()) - before
    return result, figures


def _release_free_memory():
    """Memory freed while the corpus was read would be reused, and hide what the work adds."""
    if "pyarrow" in sys.modules:
        sys.modules["pyarrow"].default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _megabytes():
    """This process's resident memory, and what its children don't share with it."""
    process = psutil.Process()
    size = process.memory_info().rss
    for child in process.children(recursive=True):
        try:
            size += child.memory_full_info().uss
        except psutil.Error:  # it has just exited
            continue
    return size / 1e6


@functools.cache
def _scratch_folder():
    return tempfile.TemporaryDirectory()


def in_fresh_process(function, *arguments, overlay=None, cores=None, repeat=1):
    """Call a module-level `function` that returns a dict with "seconds". Gives the median run."""
    module = sys.modules[function.__module__].__spec__.name
    program = (
        "import importlib, json, os, sys\n"
        "module, name, arguments, cores = json.loads(sys.argv[1])\n"
        "if cores and hasattr(os, 'sched_setaffinity'):\n"
        "    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])\n"
        "result = getattr(importlib.import_module(module), name)(*arguments)\n"
        "print('\\n' + json.dumps(result))\n"
    )
    paths = [ROOT, *([OVERLAYS / overlay] if overlay else [])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths))}
    environment[_SCRATCH] = _scratch_folder().name
    command = [
        sys.executable,
        "-c",
        program,
        json.dumps([module, function.__name__, arguments, cores]),
    ]
    outputs = [subprocess.check_output(command, env=environment) for _ in range(repeat)]
    return _median_run([json.loads(output.splitlines()[-1]) for output in outputs])


def fresh_call(function, *arguments, **options):
    """A call of `in_fresh_process`, for `in_turns` to make."""
    return functools.partial(in_fresh_process, function, *arguments, **options)


def in_turns(*calls, repeat):
    """Make the calls in turns, `repeat` times over. Gives each call's median run.

    A shared machine's speed drifts from minute to minute, and this way all sides feel it alike.
    """
    rounds = [[call() for call in calls] for _ in range(repeat)]
    return [_median_run(runs) for runs in zip(*rounds, strict=True)]


def _median_run(runs):
    return sorted(runs, key=lambda run: run["seconds"])[len(runs) // 2]


def beside(work, baseline, run, baseline_run):
    """A table's row for a run and its baseline."""
    return {
        "work": work,
        "ms": run["seconds"] * 1000,
        "baseline": baseline,
        "baseline, ms": baseline_run["seconds"] * 1000,
        "times the baseline": run["seconds"] / baseline_run["seconds"],
    }


def report(name, rows):
    """Print `rows`, which are dicts with the same keys, as a table, and store them."""
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(rows, indent=1) + "\n")
    print(f"\n{name}\n\n{markdown_table(rows)}", flush=True)


def markdown_table(rows):
    def cell(value):
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        return "" if value is None else str(value)

    lines = [list(rows[0]), ["---"] * len(rows[0]), *(map(cell, row.values()) for row in rows)]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)
