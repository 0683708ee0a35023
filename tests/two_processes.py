"""Trains in two real processes on gloo, and compares each row's logits with its text's alone."""

import os
import socket
import subprocess
import sys

import pytest
import torch

from tests import model_families as families

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback device")


def run_twice(module):
    """Run a test module as a program for each rank, and return each one's last line."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
    shared |= {"WORLD_SIZE": "2", "CUDA_VISIBLE_DEVICES": "", "ACCELERATE_USE_CPU": "true"}
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", module],
            env={**os.environ, **shared, "RANK": rank, "LOCAL_RANK": rank},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    try:
        outputs = [process.communicate(timeout=240)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0]
    return [output.splitlines()[-1] for output in outputs]


def watched_model():
    model = families.tiny("bert", hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    model.padded_rows = 0
    return model


@torch.no_grad()
def assert_as_alone(wrapper, ids, logits):
    """Rows start with [CLS] and end with [SEP], whatever pads them."""
    assert isinstance(wrapper, torch.nn.parallel.DistributedDataParallel)
    model = wrapper.module.model
    for row, got in zip(ids.tolist(), logits, strict=True):
        own = row[row.index(3) : row.index(families.SEP) + 1]
        model.padded_rows += len(own) < len(row)
        torch.testing.assert_close(got, model(torch.tensor([own])).logits[0], atol=1e-4, rtol=0)


def report(model):
    assert model.padded_rows and not model.classifier.weight.equal(
        watched_model().classifier.weight
    )
    print(f"\n{model.classifier.weight.tolist()}")
