import contextlib
import importlib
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

from fastai_fasttok import FastTokenizer, FastTokError
from tests.insides import inside_long_rows

# Each row fills a chunk of the engines that run Python, and slow rules make workers worthwhile.
ROWS = [f"row{i} " + "padding words " * 5000 for i in range(40)]
LONG = [f"Row {i}: {i * 7919 % 10007} things, (see no.{i % 613})!" for i in range(100_000)]
forks = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")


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


@forks
def test_workers_keep_the_order_and_end_with_the_call():
    rows = with_slow_rule(lambda word: f"{word} {os.getpid()}").process_all(ROWS)
    assert [row[0] for row in rows] == [f"row{i}" for i in range(40)]
    workers = {int(row[1]) for row in rows} - {os.getpid()}
    assert len(workers) == 2
    assert not any(map(psutil.pid_exists, workers))


MODULE = """
import os, time
NAMES = []
def rule(text):
    time.sleep(0.03)
    return " ".join([*NAMES, "%s", str(os.getpid())])
"""


@forks
def test_workers_see_a_module_as_the_caller_does(tmp_path, monkeypatch):
    def check(*wanted):
        rows = FastTokenizer(str.split, pre_rules=[module.rule], n_cpus=2).process_all(ROWS)
        assert {tuple(row[:-1]) for row in rows} == {wanted}
        assert len({row[-1] for row in rows}) == 3

    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "rules_of_mine.py").write_text(MODULE % "old")
    module = importlib.import_module("rules_of_mine")
    (tmp_path / "rules_of_mine.py").write_text(MODULE % "edited")
    module.NAMES.append("alice")
    check("alice", "old")
    importlib.reload(module)
    check("edited")


def test_small_jobs_stay_in_this_process():
    rows = with_slow_rule(lambda word: str(os.getpid()), parent_pause=0).process_all(ROWS[:3])
    assert rows == [[str(os.getpid())]] * 3


def test_rules_that_get_no_workers_run_on_the_callers_thread_in_row_order(monkeypatch):
    monkeypatch.setattr(multiprocessing, "get_start_method", lambda *_: "spawn")
    texts, seen_texts, seen_tokens = LONG[:20_000], [], []

    def recorder(seen):
        return lambda row: seen.append((threading.get_ident(), row)) or row

    pre_rules = [recorder(seen_texts), *FastTokenizer().pre_rules]
    post_rules = [*FastTokenizer().post_rules, recorder(seen_tokens)]
    rows = FastTokenizer(pre_rules=pre_rules, post_rules=post_rules, n_cpus=2).process_all(texts)
    assert rows == FastTokenizer(n_cpus=1).process_all(texts)
    assert seen_texts == [(threading.get_ident(), text) for text in texts]
    assert seen_tokens == [(threading.get_ident(), row) for row in rows]


def test_a_quick_rule_stays_here_even_if_the_job_is_long():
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


@forks
def test_a_rules_error_in_a_worker_keeps_its_row_cause_and_traceback():
    parent = os.getpid()

    def fussy(word):
        return {}[word] if word == "row30" and os.getpid() != parent else word

    with pytest.raises(FastTokError, match="rule failed on row 30 with KeyError") as caught:
        with_slow_rule(fussy).process_all(ROWS)
    assert repr(caught.value.__cause__) == "KeyError('row30')"
    assert "in fussy" in "".join(traceback.format_exception(caught.value))


@forks
def test_an_error_that_cannot_be_pickled_is_the_cause_too():
    class Local(Exception):
        pass

    def fussy(word):
        if word == "row30":
            raise Local
        return word

    with pytest.raises(FastTokError, match="row 30") as caught:
        with_slow_rule(fussy).process_all(ROWS)
    assert type(caught.value.__cause__) is Local


@forks
def test_a_killed_worker_is_an_error_and_the_next_call_works():
    parent = os.getpid()

    def die(word):
        if word == "row20" and os.getpid() != parent:
            psutil.Process().kill()
        return word

    with pytest.raises(FastTokError, match=r"worker process died at or after row \d+"):
        with_slow_rule(die).process_all(ROWS)
    assert len(with_slow_rule(str).process_all(ROWS)) == len(ROWS)


@forks
def test_a_rule_that_cannot_be_pickled_gets_workers_too():
    lock = threading.Lock()
    rows = with_slow_rule(lambda word: lock and str(os.getpid())).process_all(ROWS)
    assert len({row[0] for row in rows}) == 3


SCRIPT = """
import joblib, multiprocessing, os, sys, time
from fastai_fasttok import FastTokenizer
if "spawn" in sys.argv:
    multiprocessing.set_start_method("spawn", force=True)
if "joblib" in sys.argv:
    joblib.parallel_config(backend="loky", n_jobs=2)
else:
    joblib.parallel_config(n_jobs=2)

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


@pytest.mark.parametrize("backend", ["none", "joblib"])
def test_without_forks_only_a_configured_backend_gets_work(tmp_path, backend):
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, tmp_path / "script.py", "0", "spawn", backend]
    output = subprocess.check_output(command, env=environment)
    assert (b"in a worker" in output) == (backend == "joblib")
    assert output.splitlines()[-1] == b"True"


@forks
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_a_job_that_is_stopped_leaves_no_process(name):
    # The workers would sleep for an hour, so ending at all shows that they were stopped.
    command = [sys.executable, "-c", SCRIPT, "3600"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        job.stdout.readline()
        children = psutil.Process(job.pid).children(recursive=True)
        job.send_signal(getattr(signal, name))
        assert (b"KeyboardInterrupt" in job.communicate(timeout=60)[1]) == (name == "SIGINT")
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
def test_a_tokenizer_works_after_a_fork_in_the_middle_of_a_job():
    tokenizer, with_workers = FastTokenizer(n_cpus=2), with_slow_rule(str)
    wanted = tokenizer.process_all(LONG), with_workers.process_all(ROWS)

    def child():
        assert (tokenizer.process_all(LONG), with_workers.process_all(ROWS)) == wanted

    def pause(check):
        # A job's own threads are the only daemons that call this.
        if os.getpid() == parent and threading.current_thread().daemon:
            paused.set()
            forked.wait(120)

    parent, paused, forked = os.getpid(), threading.Event(), threading.Event()
    long_rows = [" ".join(f"new{row}x{i}" for i in range(400_000)) for row in range(3)]
    # The job pauses within a long row, while its thread is using the cache.
    with inside_long_rows(pause), ThreadPoolExecutor(1) as pool:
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
