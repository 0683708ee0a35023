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
import tokenizers
import tqdm

from fastai_fasttok import FastTokenizer, FastTokError
from tests import released
from tests.awkward import SLOW_UNITS
from tests.insides import inside_long_rows, show_bars_at_once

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
    show_bars_at_once(monkeypatch)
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


def uncut_model():
    recipe = released.small_model().encode([]).recipe
    return FastTokenizer(tokenizers.Tokenizer.from_str(recipe.settings["tokenizer_json"]))


MAKERS = {"words": FastTokenizer, "cubert": FastTokenizer.from_cubert, "model": uncut_model}


@pytest.mark.filterwarnings("ignore:.*can't be lexed")
@pytest.mark.parametrize("kind", MAKERS)
def test_every_engine_looks_for_interrupts_inside_one_text(kind):
    def interrupt(check):
        raise KeyboardInterrupt

    tokenizer = MAKERS[kind]()
    for unit in ["it is ", "a-b! ", *(SLOW_UNITS[:2] if kind == "words" else ["a."])]:
        with inside_long_rows(interrupt), pytest.raises(KeyboardInterrupt):
            tokenizer.process_text("x " + f"{unit}{unit}{unit[::-1]}" * 600_000)


@pytest.mark.parametrize("rows", [1, 3])
def test_ctrl_c_stops_the_work_and_its_threads(tokenizer, rows):
    stopped_by, first_check, earlier = [], threading.Lock(), set(threading.enumerate())

    def send_ctrl_c(check):
        try:
            if first_check.acquire(blocking=False):
                os.kill(os.getpid(), signal.SIGINT)
            # The work waits here until the signal has had its effect, however busy the machine is.
            for _ in range(6000):
                check()
                time.sleep(0.01)
        except BaseException as error:
            stopped_by.append(type(error))
            raise
        stopped_by.append(None)

    # The caller's thread checks too, while it waits for the others.
    def in_the_work(check):
        is_waiting = rows > 1 and threading.current_thread() is threading.main_thread()
        return check() if is_waiting else send_ctrl_c(check)

    with inside_long_rows(in_the_work), pytest.raises(KeyboardInterrupt):
        tokenizer.encode(["?!" * 10_000_000] * rows)
    for thread in set(threading.enumerate()) - earlier:
        if thread.ident:  # Ctrl-C may have come while it was being started
            thread.join(60)
    assert set(stopped_by) == {KeyboardInterrupt if rows == 1 else CancelledError}
    assert tokenizer.process_all(ROWS) == TOKENS


def test_ctrl_c_leaves_a_long_call_into_tokenizers_behind(monkeypatch):
    # Without a pre-tokenizer, the library gets whole texts.
    source = tokenizers.Tokenizer(tokenizers.models.WordLevel({"[UNK]": 0, "a": 1}, "[UNK]"))
    tokenizer, text, release = FastTokenizer(source), "a" * 300_000, threading.Event()
    assert "Hugging Face batches" in repr(tokenizer)
    assert tokenizer.encode([text, "a"]).ids.tolist() == [0, 1]

    def long_call(*arguments, **options):
        os.kill(os.getpid(), signal.SIGINT)
        finished.append(release.wait(60))

    finished = []
    monkeypatch.setattr(tokenizers.Tokenizer, "encode_batch_fast", long_call)
    with pytest.raises(KeyboardInterrupt):
        tokenizer.encode([text])
    assert not finished
    release.set()


def test_a_long_call_into_tokenizers_gives_its_ids_or_its_error():
    text = "é do " * 100_000
    whole = tokenizers.Tokenizer(tokenizers.models.BPE({"é": 0, "d": 1, "o": 2, " ": 3}, []))
    whole.normalizer = tokenizers.normalizers.Replace("é d", "d é")  # which spans words
    assert "Hugging Face batches" in repr(tokenizer := FastTokenizer(whole))
    assert tokenizer.encode([text]).ids.tolist() == whole.encode(text).ids
    without_unknown = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0}, "[UNK]"))
    with pytest.raises(FastTokError, match="can't encode row 0"):
        FastTokenizer(without_unknown).encode([text])
