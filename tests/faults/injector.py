"""Fails a small job at each step in turn, and checks the call after it. Prints how often it failed.

Run as `python -m tests.faults.injector FAULT`, in a process of its own, since a fault may crash.
"""

import contextlib
import copy
import ctypes
import gc
import itertools
import sys

import pyarrow as pa

from fastai_fasttok import FastTokenizer
from tests import released


def python_step(step, job):
    """Ctrl-C before the `step`th call, line or return. Returns whether the job got that far."""
    steps = itertools.count()

    def trace(frame, event, argument):
        if next(steps) == step:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        job()
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(None)
    return next(steps) > step


def python_allocation(step, job):
    import _testcapi

    finished = False
    try:
        _testcapi.set_nomemory(step, step + 1)
        job()
        finished = True
        # Libraries survive some failures. If the job never got to this one, it comes here.
        [bytes(600) for _ in range(step + 1)]
    except BaseException:  # numpy and Rust have errors of their own for a failed allocation
        return not finished
    finally:
        _testcapi.remove_mem_hooks()
    return True


def native_allocation(step, job):
    left = ctypes.c_long.in_dll(ctypes.CDLL(None), "allocations_left")
    left.value = step
    with contextlib.suppress(MemoryError):
        job()
    reached, left.value = left.value < 0, -1
    return reached


def collection(step, job):
    """The `step`th garbage collection runs a finalizer that uses the same tokenizer."""
    steps, ballast = itertools.count(), []

    def finalizer(phase, info):
        if phase == "start" and next(steps) == step:
            job("inner")
        if phase == "stop":
            ballast.append([set() for _ in range(30)])  # so that the next object starts another

    thresholds = gc.get_threshold()
    gc.callbacks.append(finalizer)
    gc.set_threshold(1, 10**6, 10**6)
    try:
        job()
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(finalizer)
    return next(steps) > step


def tokenizers():
    yield lambda: FastTokenizer(lang="xx", n_cpus=1)
    yield lambda: FastTokenizer(lang="xx", protect=["<a>"], post_rules=[list], fastai=2)
    usual = FastTokenizer(lang="xx")
    rules = [[first, copy.copy, *rest] for first, *rest in (usual.pre_rules, usual.post_rules)]
    yield lambda: FastTokenizer(None, "xx", *rules)
    yield FastTokenizer.from_cubert
    yield released.small_model


def texts_for(name):
    """New words each time, short and long, so that every table has something to learn."""
    return [
        f"w{name} Up{name}(x) <a> \ud800{name} '\udc00{name}' &amp; sooooo undone{'do' * 9}{name}",
        f"a{name}-b{name}-c{name}-d{name} = é{name}",
    ]


def survive(fault, make):
    tokenizer, reference = make(), make()
    for step in itertools.count():
        texts = texts_for(step)
        others = [f"arrow{step} {texts[1]}"]
        # pyarrow itself can crash when Python's allocator fails inside its `to_pylist`.
        column = others if fault is python_allocation else pa.array(others)

        def job(other=None, texts=texts, column=column, step=step):
            if other:
                return tokenizer.process_all(texts_for(f"{other}{step}"))
            return tokenizer.encode(texts), tokenizer.process_all(column)

        if not fault(step, job):
            return step
        later = [f"other{step} words here", *texts, *others, *texts_for(f"inner{step}")]
        wanted = reference.process_all(later)
        assert tokenizer.process_all(later) == wanted, step
        assert tokenizer.encode(later).to_lists() == wanted, step
        assert gc.isenabled()


if __name__ == "__main__":
    sys.unraisablehook = lambda _: None  # faults land in finalizers too
    print(*(survive(globals()[sys.argv[1]], make) for make in tokenizers()))
