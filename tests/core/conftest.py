import pytest

from fastai_fasttok import FastTokenizer


@pytest.fixture(scope="session")
def tokenizer():
    return FastTokenizer()
