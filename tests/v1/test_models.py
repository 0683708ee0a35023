"""Hugging Face and CuBERT tokenizers through fastai 1."""

import pandas as pd
import pytest
import torch
import transformers

from fastai_fasttok import FastTokError
from fastai_fasttok.v1 import FastTokenizer
from tests.samples import MODEL
from tests.v1.test_workflow import SENTENCE, classifier, in_fresh_process, language_model

from fastai import text as fastai


@pytest.fixture(scope="module")
def reference():
    return transformers.AutoTokenizer.from_pretrained(MODEL)


@pytest.fixture(scope="module")
def tokenizer():
    return FastTokenizer.from_hf(MODEL, max_length=24)


@pytest.mark.parametrize("columns", [["text"], ["title", "text"]])
def test_rows_are_the_models_own_ids(frames, tokenizer, reference, columns):
    data = fastai.TextClasDataBunch.from_df(".", *frames, tokenizer=tokenizer, text_cols=columns)
    wanted = reference(*(list(frames[1][c]) for c in columns), truncation=True, max_length=24)
    assert [row.tolist() for row in data.valid_ds.x.items] == wanted["input_ids"]
    assert data.vocab.itos == reference.convert_ids_to_tokens(range(len(reference)))


def test_padding_survives_saving_and_exporting(frames, tokenizer, reference, tmp_path, monkeypatch):
    fastai.TextClasDataBunch.from_df(tmp_path, *frames, tokenizer=tokenizer).save()
    data = fastai.load_data(tmp_path, bs=40)
    batch = data.one_batch(fastai.DatasetType.Valid)[0]
    wanted = reference(list(frames[1].text), truncation=True, max_length=24, padding=True)
    assert sorted(batch.tolist()) == sorted(wanted["input_ids"])
    shown = data.valid_ds.x.reconstruct(
        torch.tensor([*reference("tokenizing")["input_ids"], 0])
    ).text
    assert "tokenizing" in shown
    assert "[PAD]" not in shown
    learn = classifier(data)
    assert learn.model[0].pad_idx == reference.pad_token_id
    learn.export()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    collated = "learn.data.collate_fn([(learn.data.one_item(t)[0][0], 0) for t in ('a', 'a b')])"
    padded = in_fresh_process(tmp_path, f"{collated}[0].tolist()")
    assert padded == reference(["a", "a b"], padding=True, padding_side="left")["input_ids"]


def test_a_conflicting_vocabulary_is_an_error(frames, tokenizer):
    data = fastai.TextLMDataBunch.from_df(".", *frames, tokenizer=tokenizer)
    fastai.TextClasDataBunch.from_df(".", *frames, tokenizer=tokenizer, vocab=data.vocab)
    with pytest.raises(FastTokError, match="Leave vocab= out"):
        fastai.TextLMDataBunch.from_df(".", *frames, tokenizer=tokenizer, vocab=fastai.Vocab(["a"]))


def test_fastais_own_processor_is_refused(tokenizer):
    with pytest.raises(FastTokError, match="Use processor=FastProcessor"):
        fastai.TokenizeProcessor(tokenizer=tokenizer)


def test_a_language_model_predicts_readable_text(frames):
    tokenizer = FastTokenizer.from_hf("openai-community/gpt2")
    data = fastai.TextLMDataBunch.from_df(".", *frames, tokenizer=tokenizer, include_eos=True)
    learn = language_model(data)
    assert learn.data.valid_ds.x[0].text.startswith(frames[1].text[0])
    predicted = learn.predict(SENTENCE, n_words=20)
    assert len(predicted) > len(SENTENCE) + 20
    assert "Ġ" not in predicted


def test_source_code():
    frame = pd.DataFrame(
        {"label": ["a", "b"] * 4, "code": ["getURL = 10000  # R&amp;D", "x/y"] * 4}
    )
    tokenizer = FastTokenizer.from_cubert()
    data = fastai.TextClasDataBunch.from_df(".", frame, frame, tokenizer=tokenizer, bs=2)
    wanted = ["xxbos", *tokenizer.process_text(frame.code[0])]
    assert data.vocab.textify(data.train_ds.x.items[0], None) == wanted
    assert data.vocab.textify(data.one_item(frame.code[0])[0][0], None) == wanted
