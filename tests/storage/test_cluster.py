"""Other processes do the work, and write the same bytes as this one."""

import json
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import psutil
import pytest

from fastai_fasttok import FastTokenizer, TokenizedCorpus
from fastai_fasttok.cli import main
from fastai_fasttok.errors import InputError, WorkerError
from fastai_fasttok.storage import encode_files
from tests.released import small_model
from tests.storage.helpers import as_csv, assert_same, contents, sentences, splitter, write_table

distributed = pytest.importorskip("distributed")

TEXTS = sentences(600)
SETTINGS = {"keep": "label", "block_bytes": 2000}


@pytest.fixture(scope="module")
def client():
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # Even with no dashboard the scheduler serves HTTP, by default on a fixed port.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=50,
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture
def source(tmp_path):
    return write_table(tmp_path / "a.csv", TEXTS)


def test_a_cluster_writes_the_same_files(client, source, tmp_path):
    tokenizer = FastTokenizer()
    encode_files(source, tmp_path / "here", tokenizer, **SETTINGS)
    with joblib.parallel_config(backend="dask"), distributed.get_task_stream(client) as tasks:
        corpus = encode_files(source, tmp_path / "there", tokenizer, **SETTINGS)
    assert contents(tmp_path / "there") == contents(tmp_path / "here")
    assert len(tasks.data) == 2 * len(list(corpus.parts())) > 20


@pytest.mark.parametrize("make", [splitter, small_model])
def test_a_cluster_shares_shards_and_types_labels_alike(client, tmp_path, make):
    (tmp_path / "in").mkdir()
    for number in range(20):
        labels = ["", "1", "2.50", "", "7"][: 1 + number // 4]
        rows = [("text", "label"), *zip(TEXTS[20 * number :], labels * 4, strict=False)]
        (tmp_path / "in" / f"{number:02}.csv").write_text(as_csv(rows))
    (tmp_path / "in" / "10.jsonl").write_text('{"text": "a", "label": 3}')
    inputs = tmp_path / "in" / "*"
    corpus = encode_files(inputs, tmp_path / "here", make(), **SETTINGS)
    with joblib.parallel_config(backend="dask"):
        encode_files(inputs, tmp_path / "there", make(), **SETTINGS)
    assert 3 < len(list(corpus.parts())) < 12
    assert contents(tmp_path / "there") == contents(tmp_path / "here")


def test_workers_read_their_own_parts_of_every_format(client, tmp_path):
    objects = [{"text": f"{text} é"} for text in TEXTS[:60]]
    (tmp_path / "a.json").write_text(json.dumps(objects))
    (tmp_path / "b.jsonl").write_text("\n".join(map(json.dumps, objects)))
    (tmp_path / "c.txt").write_bytes(
        "".join(f"{o['text']}\n" for o in objects).encode("utf-8-sig")[:-1]
    )
    expected = [["xxbos", *each["text"].split()] for each in objects]
    with joblib.parallel_config(backend="dask"):
        for name, format in (("a.json", None), ("b.jsonl", None), ("c.txt", "lines")):
            settings = {"format": format, "block_bytes": 1500}
            corpus = encode_files(tmp_path / name, tmp_path / "out", splitter(), **settings)
            assert corpus.to_lists() == expected


def test_a_worker_is_killed_midway(client, source, tmp_path):
    stalled = tmp_path / "stalled"

    def stall_once(text):
        if text == TEXTS[300] and not stalled.exists():
            stalled.with_suffix(".new").write_text(str(os.getpid()))
            stalled.with_suffix(".new").rename(stalled)
            time.sleep(100)
        return text

    def kill_the_stalled():
        deadline = time.monotonic() + 60
        while not stalled.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        assert int(stalled.read_text()) in workers
        psutil.Process(int(stalled.read_text())).kill()

    workers = set(client.run(os.getpid).values())
    tokenizer = splitter(pre_rules=[stall_once])
    with ThreadPoolExecutor() as pool, joblib.parallel_config(backend="dask"):
        killed = pool.submit(kill_the_stalled)
        encode_files(source, tmp_path / "there", tokenizer, include_bos=False, **SETTINGS)
    killed.result()
    encode_files(source, tmp_path / "here", tokenizer, include_bos=False, **SETTINGS)
    assert contents(tmp_path / "there") == contents(tmp_path / "here")


def test_an_error_in_a_worker_names_the_line(client, source, tmp_path):
    source.write_text(source.read_text() + "a,b,c\n")
    with joblib.parallel_config(backend="dask"), pytest.raises(InputError, match="csv, line 602"):
        encode_files(source, tmp_path / "out", splitter(), **SETTINGS)


def test_the_command_joins_a_cluster(client, source, tmp_path):
    address = client.scheduler.address

    def tasks():
        return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    # An earlier test killed one, and with a single worker joblib works in the calling process.
    client.wait_for_workers(2)
    before = tasks()
    assert main(["encode", str(source), "-o", str(tmp_path / "out"), "--scheduler", address]) == 0
    assert tasks() > before
    assert_same(TokenizedCorpus.load(tmp_path / "out"), encode_files(source, tmp_path / "here"))


def test_a_scheduler_that_is_not_there(source, tmp_path, capsys):
    import dask

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
    with dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        assert main(["encode", str(source), "-o", str(tmp_path / "o"), "--scheduler", address]) == 2
    assert f"No Dask scheduler answers at {address}" in capsys.readouterr().err


def test_joblibs_own_processes_and_their_death(source, tmp_path):
    expected = encode_files(source, tmp_path / "here", splitter(), **SETTINGS)
    with joblib.parallel_config(backend="loky", n_jobs=2):
        assert_same(encode_files(source, tmp_path / "there", splitter(), **SETTINGS), expected)
        here = os.getpid()
        deadly = splitter(pre_rules=[lambda text: text if os.getpid() == here else os._exit(1)])
        with pytest.raises(WorkerError, match="resume"):
            encode_files(source, tmp_path / "there", deadly, **SETTINGS)
    assert_same(TokenizedCorpus.load(tmp_path / "there"), expected)
