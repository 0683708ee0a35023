"""A job holds nothing that a fork could inherit, and can be stopped inside one text."""

import gc
import io
import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest
import tqdm

from fastai_fasttok import FastTokenizer
from fastai_fasttok.core import progress
from fastai_fasttok.native import threads
from fastai_fasttok.native.threads import interruptibly
from fastai_fasttok.texts import Texts
from tests import released
from tests.awkward import SLOW_UNITS

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
ROWS = [f"Row {i}" for i in range(32)]
TOKENS = [["xxmaj", "row", str(i)] for i in range(32)]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(scope="module")
def tokenizer():
    return FastTokenizer(n_cpus=2)


@pytest.fixture
def with_a_bar(monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    return lambda: monkeypatch.setattr(sys, "stderr", Terminal())


def test_forks_while_a_thread_tokenizes(tokenizer, with_a_bar):
    with_a_bar()
    finished = threading.Event()

    def keep_busy():
        while not finished.is_set():
            assert tokenizer.process_all(ROWS) == TOKENS

    def child():
        assert gc.isenabled()
        assert tokenizer.process_all(ROWS) == TOKENS

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_busy)
        try:
            for _ in range(40):
                process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
                process.start()
                process.join(60)
                assert process.exitcode == 0
        finally:
            finished.set()
    busy.result()
    assert "Tokenizing" in sys.stderr.getvalue()


def test_a_job_never_takes_tqdms_lock(tokenizer, with_a_bar):
    """A worker that is terminated while it holds that lock leaves it held in its parent too."""
    with_a_bar()
    results = []
    job = threading.Thread(target=lambda: results.append(tokenizer.process_all(ROWS)), daemon=True)
    with tqdm.tqdm.get_lock():
        job.start()
        job.join(60)
    assert results == [TOKENS]


def test_the_collector_stays_on_and_finds_the_rows(tokenizer):
    seen = set()
    sys.setprofile(lambda *_: seen.add(gc.isenabled()))
    try:
        rows = tokenizer.process_all(ROWS) + tokenizer.encode(ROWS).to_lists()
    finally:
        sys.setprofile(None)
    assert seen == {True}
    assert all(map(gc.is_tracked, rows))


MAKERS = {
    "words": FastTokenizer,
    "cubert": FastTokenizer.from_cubert,
    "model": released.small_model,
}


@pytest.mark.filterwarnings("ignore:.*can't be lexed")
@pytest.mark.parametrize("kind", MAKERS)
def test_every_engine_looks_for_interrupts_inside_one_text(kind):
    engine = MAKERS[kind]().pipeline.engine
    engine = getattr(engine, "encoder", engine)  # the model's own would stop when the row is full
    units = ["it is ", "a-b! ", *(SLOW_UNITS[:2] if kind == "words" else ["a."])]
    token = threads.is_abandoned.set(lambda: True)
    try:
        for unit in units:
            with pytest.raises(CancelledError):
                engine.encode(Texts([["x " + f"{unit}{unit}{unit[::-1]}" * 600_000]]))
    finally:
        threads.is_abandoned.reset(token)


@pytest.mark.parametrize("rows", [1, 3])
def test_ctrl_c_stops_the_work_and_its_threads(tokenizer, rows):
    finished, first_check, engine = [], threading.Lock(), tokenizer.pipeline.engine

    def send_ctrl_c():
        if first_check.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGINT)
        # The work goes no further until the signal has had its effect, however busy the machine is.
        for _ in range(6000):
            check()
            time.sleep(0.01)

    def encode(texts):
        try:
            type(engine).encode(engine, texts)
        except BaseException as error:
            finished.append(type(error))
            raise
        finished.append(None)

    check, earlier = threads.check_interrupts, set(threading.enumerate())
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threads, "check_interrupts", send_ctrl_c)
        patch.setattr(engine, "encode", encode)
        tokenizer.encode(["?!" * 10_000_000] * rows)
    for thread in set(threading.enumerate()) - earlier:
        if thread.ident:  # Ctrl-C may have come while it was being started
            thread.join(60)
    assert set(finished) == {KeyboardInterrupt if rows == 1 else CancelledError}
    assert tokenizer.process_all(ROWS) == TOKENS


def test_another_librarys_long_call_is_left_behind():
    release = threading.Event()

    def long_call():
        os.kill(os.getpid(), signal.SIGINT)
        release.wait(60)

    with pytest.raises(KeyboardInterrupt):
        interruptibly(long_call)
    release.set()
    with pytest.raises(ZeroDivisionError):
        interruptibly(divmod, 1, 0)
    text = "é do " * 100_000
    model = released.small_model().pipeline.engine.backend
    assert model.ids([text])[0].tolist() == model.load().encode(text).ids
