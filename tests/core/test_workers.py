import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import psutil
import pytest

from fastai_fasttok import FastTokenizer, FastTokError, FastTokWarning
from fastai_fasttok.engines.rules import stock
from fastai_fasttok.native import threads

# Each row fills a chunk of the engines that run Python, and slow rules make workers worthwhile.
ROWS = [f"row{i} " + "padding words " * 5000 for i in range(40)]
LONG = [f"Row {i}: {i * 7919 % 10007} things, (see no.{i % 613})!" for i in range(100_000)]


def with_slow_rule(action, parent_pause=0.1):
    parent = os.getpid()

    def rule(text):
        time.sleep(parent_pause if os.getpid() == parent else 0.01)
        return action(text.split()[0])

    return FastTokenizer(str.split, pre_rules=[rule], n_cpus=2)


def test_threads_give_the_corpus_that_one_core_gives():
    one, two = (FastTokenizer(n_cpus=n).encode(LONG) for n in (1, 4))
    assert one.itos == two.itos
    assert np.array_equal(one.ids, two.ids)
    assert np.array_equal(one.offsets, two.offsets)


def test_workers_keep_the_order_and_are_reused():
    tokenizer = with_slow_rule(lambda word: f"{word} {os.getpid()}")
    calls = [tokenizer.process_all(ROWS) for _ in range(3)]
    for rows in calls:
        assert [row[0] for row in rows] == [f"row{i}" for i in range(40)]
    workers = {row[1] for rows in calls for row in rows} - {str(os.getpid())}
    assert 1 <= len(workers) <= 2


def test_small_jobs_stay_in_this_process():
    rows = with_slow_rule(lambda word: str(os.getpid()), parent_pause=0).process_all(ROWS[:3])
    assert rows == [[str(os.getpid())]] * 3


def test_quick_rules_run_on_the_callers_thread_in_row_order():
    texts, seen_texts, seen_tokens = LONG[:20_000], [], []

    def recorder(seen):
        return lambda row: seen.append((threading.get_ident(), row)) or row

    pre_rules = [recorder(seen_texts), *stock(1, "pre_rules")]
    post_rules = [*stock(1, "post_rules"), recorder(seen_tokens)]
    rows = FastTokenizer(pre_rules=pre_rules, post_rules=post_rules, n_cpus=2).process_all(texts)
    assert rows == FastTokenizer(n_cpus=1).process_all(texts)
    assert seen_texts == [(threading.get_ident(), text) for text in texts]
    assert seen_tokens == [(threading.get_ident(), row) for row in rows]


def test_a_quick_rule_stays_here_even_if_workers_are_waiting():
    with_slow_rule(str).process_all(ROWS)
    # Few rows and many new words, so that nearly all of the work is compiled.
    texts = [" ".join(f"w{row}x{i}" for i in range(3000)) for row in range(300)]
    corpus = FastTokenizer(pre_rules=[lambda text: f"{os.getpid()} {text}"], n_cpus=2).encode(texts)
    assert {corpus.itos[row[0]] for row in corpus} == {str(os.getpid())}


def test_a_thread_tokenizes_on_two_cores_after_the_main_thread_has_returned():
    program = (
        "import threading\n"
        "from fastai_fasttok import FastTokenizer\n"
        "tokenizer = FastTokenizer.from_cubert(n_cpus=2)\n"
        "def work():\n"
        "    threading.main_thread().join()\n"
        "    print(len(tokenizer.encode(['a = b'] * 100_000)))\n"
        "threading.Thread(target=work).start()\n"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "100000\n"


def test_a_rule_that_raises_in_a_worker_reports_its_row_and_traceback():
    def fussy(word):
        return {"row30": {}}.get(word, {"key": word})["key"]

    with pytest.raises(FastTokError, match="rule failed on row 30 with KeyError") as caught:
        with_slow_rule(fussy).process_all(ROWS)
    assert "in fussy" in "".join(traceback.format_exception(caught.value))


def test_a_killed_worker_is_an_error_and_the_next_call_works():
    parent = os.getpid()

    def die(word):
        if word == "row20" and os.getpid() != parent:
            psutil.Process().kill()
        return word

    with pytest.raises(FastTokError, match=r"worker process died at or after row \d+"):
        with_slow_rule(die).process_all(ROWS)
    assert len(with_slow_rule(str).process_all(ROWS)) == len(ROWS)


def test_a_rule_that_cannot_be_pickled_runs_on_one_core():
    lock = threading.Lock()
    with pytest.warns(FastTokWarning, match="one core"):
        rows = with_slow_rule(lambda word: lock and word).process_all(ROWS)
    assert rows == [[f"row{i}"] for i in range(40)]


SCRIPT = """
import multiprocessing, os, sys, time
from fastai_fasttok import FastTokenizer
multiprocessing.set_start_method("spawn", force=True)

class Splitter:
    def __init__(self, lang): pass
    def add_special_cases(self, cases): pass
    def tokenizer(self, text):
        if os.getpid() != parent:
            print("in a worker", flush=True)
        time.sleep(0.15 if os.getpid() == parent else pause)
        return text.split()[:1]

parent, pause = os.getpid(), float(sys.argv[1])
tokenizer = FastTokenizer(Splitter, pre_rules=[lambda text: text[1:]], n_cpus=2)
rows = tokenizer.process_all([f"x{i} " + "y" * 70000 for i in range(30)])
print(rows == [[str(i)] for i in range(30)])
"""


def test_a_script_with_no_main_guard_works_under_spawn(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    output = subprocess.check_output([sys.executable, tmp_path / "script.py", "0"], env=environment)
    assert b"in a worker" in output
    assert output.splitlines()[-1] == b"True"


@pytest.mark.skipif(os.name == "nt", reason="Windows sends Ctrl-C only to a whole console")
def test_ctrl_c_leaves_no_process():
    # The workers would sleep for an hour, so ending at all shows that they were stopped.
    command = [sys.executable, "-c", SCRIPT, "3600"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        job.stdout.readline()
        children = psutil.Process(job.pid).children(recursive=True)
        job.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in job.communicate(timeout=60)[1]
    assert children
    for child in children:
        with contextlib.suppress(psutil.NoSuchProcess):
            for _ in range(300):
                if child.status() == psutil.STATUS_ZOMBIE:
                    break
                time.sleep(0.1)
            else:
                pytest.fail(f"{child} outlived the job")


def test_one_tokenizer_serves_many_threads():
    wanted = FastTokenizer(n_cpus=1).process_all(LONG)
    shared = FastTokenizer(n_cpus=2)
    spans = [slice(start, start + size) for start in range(0, 90_000, 9000) for size in (1, 40_000)]
    with ThreadPoolExecutor(6) as pool:
        results = pool.map(lambda span: shared.process_all(LONG[span]), spans)
    assert all(result == wanted[span] for result, span in zip(results, spans, strict=True))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_tokenizer_works_after_a_fork_in_the_middle_of_a_job(monkeypatch):
    tokenizer, with_workers = FastTokenizer(n_cpus=2), with_slow_rule(str)
    wanted = tokenizer.process_all(LONG), with_workers.process_all(ROWS)

    def child():
        assert (tokenizer.process_all(LONG), with_workers.process_all(ROWS)) == wanted

    def pause_in_the_kernel():
        # A job's own threads are the only daemons that call this.
        if os.getpid() == parent and threading.current_thread().daemon:
            paused.set()
            forked.wait(120)

    parent, paused, forked = os.getpid(), threading.Event(), threading.Event()
    # The kernel calls this within a long row, while its thread is using the cache.
    monkeypatch.setattr(threads, "check_interrupts", pause_in_the_kernel)
    long_rows = [" ".join(f"new{row}x{i}" for i in range(400_000)) for row in range(3)]
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(tokenizer.encode, long_rows)
        assert paused.wait(120)
        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        assert not job.done()
        forked.set()
    assert job.result().to_lists() == FastTokenizer(n_cpus=1).process_all(long_rows)
    process.join(120)
    assert process.exitcode == 0


def test_the_default_cores_are_those_that_the_process_may_use(tokenizer):
    assert tokenizer.n_cpus == joblib.cpu_count()
    program = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        "from fastai_fasttok import FastTokenizer; print(FastTokenizer(str.split).n_cpus)"
    )
    if hasattr(os, "sched_setaffinity"):
        assert subprocess.check_output([sys.executable, "-c", program]) == b"1\n"
