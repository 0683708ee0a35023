"""`HFModel` gives each row of a padded batch its own logits, for models of many families."""

import types

import pytest
import torch
from transformers.models.auto import modeling_auto

from fastai_fasttok import FastTokenizer, FastTokError, FastTokWarning
from fastai_fasttok.training.architectures import IGNORE_MASKED_PADDING
from fastai_fasttok.training.hf_model import HFModel, default_groups
from tests import model_families as families
from tests import transformers_models as models
from tests.model_families import END, TEXTS, assert_as_alone, tiny, tokenizers_for
from tests.transformers_models import BERT, GPT2

# Padding reaches the results of the first four. The last has a nested configuration.
OTHERS = ["convbert", "fnet", "xlnet", "nystromformer", "xlm", "gemma3"]


@torch.no_grad()
def in_one_batch(model, tok, *columns):
    ids = tok.encode_padded(*(columns or [TEXTS]), return_tensors="pt")["input_ids"]
    return HFModel(model, tok).eval()(ids)


@pytest.mark.parametrize("family", [*sorted(IGNORE_MASKED_PADDING), *OTHERS])
def test_a_classifier_of_each_family(family):
    if family not in modeling_auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES:
        pytest.skip("this transformers is too old for the family")
    model, calls = tiny(family), []
    model.register_forward_hook(lambda *_: calls.append(1))
    for side in ("right", "left"):
        theirs, tok = tokenizers_for(families.kind_of(model), side)
        calls.clear()
        logits = in_one_batch(model, tok)
        assert (len(calls) == 1) == (family in IGNORE_MASKED_PADDING)
        assert_as_alone(logits, model, theirs)
    groups = default_groups(HFModel(model, tok))
    assert sorted(id(p) for group in groups for p in group) == sorted(map(id, model.parameters()))
    assert len(groups) >= 3 and model.get_input_embeddings().weight in set(groups[0])
    assert set(model.parameters()) - set(model.base_model.parameters()) <= set(groups[-1])


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize(
    ("family", "head"),
    [
        ("gpt2", "CausalLM"),
        ("bert-generation", "CausalLM"),
        ("xlnet", "CausalLM"),
        ("bert", "MaskedLM"),
        ("roberta", "TokenClassification"),
        ("convbert", "TokenClassification"),
    ],
)
def test_each_tokens_logits_stand_where_the_token_does(family, head, side):
    model = tiny(family, head)
    theirs, tok = tokenizers_for(families.kind_of(model), side)
    rows = zip(in_one_batch(model, tok), families.each_alone(model, theirs), strict=True)
    for row, alone in rows:
        own = row[: len(alone)] if side == "right" else row[-len(alone) :]
        torch.testing.assert_close(own, alone, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("pad_id", [None, -1, END, 2])
@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_the_configuration_may_name_any_pad(family, pad_id):
    theirs, tok = tokenizers_for("decoder")
    model = tiny(family, pad_token_id=pad_id)
    assert_as_alone(in_one_batch(model, tok), model, theirs)


def test_rows_with_different_numbers_of_end_tokens():
    (theirs, tok), model, texts = (
        tokenizers_for("encoder-decoder"),
        tiny("t5"),
        ["it [END] is", "so"],
    )
    assert_as_alone(in_one_batch(model, tok, texts), model, theirs, texts)


def test_an_empty_text_gets_the_same_logits_in_any_batch():
    model, tok = tiny("gpt2"), tokenizers_for("decoder", "left")[1]
    alone, together = in_one_batch(model, tok, [""]), in_one_batch(model, tok, ["", "it is"])
    torch.testing.assert_close(together[:1], alone)


def test_guessed_token_types_reach_only_a_model_that_embeds_them():
    theirs = tokenizers_for("bos")[0]
    tok, model = FastTokenizer.from_hf(theirs.backend_tokenizer), tiny("gpt2")
    assert "token_type_ids" in tok.encode_padded(TEXTS)
    assert_as_alone(in_one_batch(model, tok), model, theirs)


def test_a_pair_that_contains_the_separator_gets_a_warning():
    with pytest.warns(FastTokWarning, match="split_special_tokens"):
        in_one_batch(tiny("bert"), tokenizers_for("encoder")[1], ["it [SEP] is"], ["good"])


def test_a_wrapper_may_read_the_last_position():
    class LastToken(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.body = tiny("gpt2", "CausalLM")

        def forward(self, input_ids, attention_mask):
            logits = self.body(input_ids, attention_mask=attention_mask).logits
            return types.SimpleNamespace(logits=logits[:, -1])

    (theirs, tok), model = tokenizers_for("decoder", "left"), LastToken()
    assert_as_alone(in_one_batch(model, tok), model, theirs)


@pytest.mark.parametrize(
    ("family", "head"),
    [("t5", "Seq2SeqLM"), ("bert", "QuestionAnswering"), ("bert", "MultipleChoice")],
)
def test_an_unsupported_head_is_told_the_supported_ones(family, head):
    with pytest.raises(FastTokError, match="sequence classification, token classification"):
        HFModel(tiny(family, head), tokenizers_for("encoder")[1])


def test_another_models_tokenizer_is_refused():
    bert, gpt2 = models.tokenizers_of(BERT)[1], models.tokenizers_of(GPT2)[1]
    with pytest.raises(FastTokError, match="ids up to 50,256"):
        HFModel(models.small(BERT), gpt2)
    model = models.small(GPT2)
    with pytest.raises(FastTokError, match=f"not that of '{GPT2}'"):
        HFModel(model, bert)
    model.config.name_or_path = "own/model"
    with pytest.warns(FastTokWarning, match="may be another model's"):
        HFModel(model, bert)
    HFModel(models.small(GPT2, vocab_size=28996), bert)  # made for it, to be trained from scratch
    with pytest.raises(FastTokError, match="resize_token_embeddings"):
        in_one_batch(tiny("bert", vocab_size=10), tokenizers_for("encoder")[1])
