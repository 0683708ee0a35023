"""`HFModel` gives each row of a padded batch its own logits, for models of many families."""

import types

import pytest
import torch
from transformers.models.auto import modeling_auto

from fastai_fasttok import FastTokenizer, FastTokError
from fastai_fasttok.v2 import HFModel
from tests import model_families as families
from tests import transformers_models as models
from tests.model_families import END, TEXTS, assert_as_alone, tiny, tokenizers_for
from tests.transformers_models import BERT, GPT2

from fastai.text import all as stock

# The last has a nested configuration.
IGNORE_PADDING = """albert bart bert bloom camembert deberta deberta-v2 distilbert electra falcon
    gemma gemma2 gpt2 gpt_neo gpt_neox gptj llama longformer mbart mistral modernbert mpnet mt5
    olmo2 opt phi phi3 qwen2 qwen3 roberta t5 xlm-roberta xlm gemma3""".split()  # noqa: SIM905
FEEL_PADDING = ["convbert", "fnet", "xlnet", "nystromformer", "big_bird"]


@torch.no_grad()
def in_one_batch(model, tok, *columns):
    ids = tok.encode_padded(*(columns or [TEXTS]), return_tensors="pt")["input_ids"]
    return HFModel(model, tok).eval()(ids)


@pytest.mark.parametrize("family", [*IGNORE_PADDING, *FEEL_PADDING])
def test_a_classifier_of_each_family(family):
    if family not in modeling_auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES:
        pytest.skip("this transformers is too old for the family")
    model, calls = tiny(family), []
    model.register_forward_hook(lambda *_: calls.append(1))
    for side in ("right", "left"):
        theirs, tok = tokenizers_for(families.kind_of(model), side)
        wrapped = HFModel(model, tok).eval()
        calls.clear()
        logits = wrapped(tok.encode_padded(TEXTS, return_tensors="pt")["input_ids"])
        assert (len(calls) == 1) == (family in IGNORE_PADDING)
        assert_as_alone(logits, model, theirs)
    learn = stock.Learner(stock.DataLoaders(), wrapped, stock.CrossEntropyLossFlat())
    learn.create_opt()
    groups = learn.opt.param_lists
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


class Inputs(torch.nn.Module):
    """Returns its inputs as logits for each token."""

    def forward(self, input_ids, attention_mask, token_type_ids=None):
        types = 0 * input_ids if token_type_ids is None else token_type_ids
        return torch.stack([input_ids * attention_mask, attention_mask, types], dim=2)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    ("name", "pad"),
    [
        (BERT, "[PAD]"),
        (BERT, "[SEP]"),
        ("FacebookAI/roberta-base", "<s>"),
        ("google-t5/t5-small", "</s>"),
        (GPT2, "<|endoftext|>"),
    ],
)
def test_the_mask_and_the_types_are_transformers(name, pad, side):
    theirs = models.transformers.AutoTokenizer.from_pretrained(
        name, padding_side=side, pad_token=pad
    )
    model = HFModel(Inputs(), FastTokenizer.from_hf(theirs))
    # An empty text beside a special token that also pads can't be told from padding.
    texts = [*TEXTS, ""] if pad == "[PAD]" else TEXTS
    for columns in ([texts], [texts, texts[::-1]]):
        inputs = theirs(*columns, padding=True, return_tensors="pt")
        assert model(inputs["input_ids"]).equal(Inputs()(**inputs))


POOLS = {
    "masked mean": (families.masked_mean, True),
    "first token": (lambda states, mask: states[:, 0], True),
    "masked maximum": (lambda states, mask: states.masked_fill(mask == 0, -9).amax(1), True),
    "mean": (lambda states, mask: states.mean(1), False),
    "mean over the width": (lambda states, mask: (states * mask).mean(1), False),
    "last token": (lambda states, mask: states[:, -1], False),
}


@pytest.mark.parametrize("start", [0, 1e-9, 1])
@pytest.mark.parametrize("pool", POOLS)
def test_an_own_head_gets_whole_batches_only_if_it_respects_the_mask(pool, start):
    (theirs, tok), model = tokenizers_for("encoder", "left"), families.OwnHead(POOLS[pool][0])
    model.head.weight.data *= start
    weights, draws = model.head.weight.clone(), torch.get_rng_state()
    wrapped = HFModel(model.train(), tok)
    assert model.head.weight.equal(weights) and torch.get_rng_state().equal(draws)
    assert all(module.training for module in model.modules())
    model.head.reset_parameters()
    model.calls = 0
    logits = wrapped.eval()(tok.encode_padded(TEXTS, return_tensors="pt")["input_ids"])
    assert (model.calls == 1) == POOLS[pool][1]
    assert_as_alone(logits, model, theirs)


def test_a_branch_behind_a_gate_that_starts_closed_is_tried_too():
    class Gated(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gate = torch.nn.Parameter(torch.zeros(()))

        def forward(self, states, mask):
            return states[:, 0] + self.gate * states.mean(1)

    (theirs, tok), model = tokenizers_for("encoder"), families.OwnHead(Gated())
    wrapped = HFModel(model, tok).eval()
    model.pool.gate.data += 1
    logits = wrapped(tok.encode_padded(TEXTS, return_tensors="pt")["input_ids"])
    assert_as_alone(logits, model, theirs)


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
    with pytest.raises(FastTokError, match="name_or_path = ''"):
        HFModel(model, bert)
    HFModel(models.small(GPT2, vocab_size=28996), bert)  # made for it, to be trained from scratch
