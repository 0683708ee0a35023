"""`HFModel` is an ordinary torch module: it reads no values, and can be compiled and traced."""

import pytest
import torch

from fastai_fasttok import FastTokError
from fastai_fasttok.v2 import HFModel, TextDataLoaders
from tests import model_families as families
from tests.model_families import TEXTS, tiny, tokenizers_for

from fastai.text.all import Learner, TensorText

pytestmark = [
    pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:`torch.jit"),
    pytest.mark.skipif(torch.__version__ < "2.6", reason="this torch can't compile and export so"),
]
MODELS = {
    "tokens": lambda: tiny("bert", "TokenClassification", num_hidden_layers=1),
    "gpt2": lambda: tiny("gpt2", attn_implementation="eager", n_layer=1),
    "own head": lambda: families.OwnHead(families.masked_mean, tiny("bert", num_hidden_layers=1)),
}


def batch_of(tok, *columns):
    return tok.encode_padded(*columns, return_tensors="pt")["input_ids"]


def exported(model, example):
    sizes = dict.fromkeys([0, 1], torch.export.Dim.DYNAMIC)
    return torch.export.export(model, (example,), dynamic_shapes=(sizes,)).module()


GRAPHS = {
    "compile": lambda model, _: families.compiled(model, fullgraph=True, dynamic=True),
    "export": exported,
    "trace": torch.jit.trace,
}


class BagOfTokens(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = torch.nn.Embedding(20, 2)

    def forward(self, input_ids, attention_mask, token_type_ids):
        states = self.embedding(input_ids) + self.embedding(token_type_ids)
        return families.masked_mean(states, attention_mask[..., None])


@pytest.mark.parametrize(("make", "kind"), [(BagOfTokens, "encoder"), (MODELS["gpt2"], "decoder")])
def test_no_value_is_read_back(make, kind):
    """transformers' BERT reads its mask back itself, so it can't show this."""
    wrapped = HFModel(make(), tokenizers_for(kind, "left")[1]).to("meta")
    logits = wrapped(torch.empty(3, 7, dtype=torch.int64, device="meta"))
    assert logits.is_meta and logits.shape == (3, 2)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("graph", GRAPHS)
def test_a_graph_serves_other_texts_padding_and_sizes(graph, name):
    model = MODELS[name]()
    tok = tokenizers_for(families.kind_of(model), "left")[1]
    wrapped = HFModel(model, tok).eval()
    made = GRAPHS[graph](wrapped, batch_of(tok, ["it is so", "not so good"]))
    for ids in (batch_of(tok, TEXTS), batch_of(tok, TEXTS[:2], ["so", "is it"])):
        torch.testing.assert_close(made(ids), wrapped(ids))


def test_a_model_of_two_precisions_compiles_whole():
    tok, model = tokenizers_for("encoder")[1], tiny("bert", num_hidden_layers=1).bfloat16()
    model.bert.encoder.requires_grad_(False)
    wrapped, ids = HFModel(model, tok).eval(), batch_of(tok, TEXTS)
    torch.testing.assert_close(families.compiled(wrapped, fullgraph=True)(ids), wrapped(ids))


def test_fastais_tensor_type_compiles_and_doesnt_reach_the_logits():
    theirs, tok = tokenizers_for("encoder")
    model = HFModel(tiny("bert", num_hidden_layers=1), tok).eval()
    logits = families.compiled(model, "aot_eager")(TensorText(batch_of(tok, TEXTS)))
    assert type(logits) is torch.Tensor
    families.assert_as_alone(logits, model.model, theirs)


def test_a_learner_compiles_its_model_whole():
    (theirs, tok), model = tokenizers_for("encoder"), tiny("bert", num_hidden_layers=1)
    columns = {"text_col": "text", "label_col": "label", "valid_col": "valid"}
    dls = TextDataLoaders.from_df(families.TABLE, tok=tok, bs=8, num_workers=0, **columns)
    learn = Learner(dls, families.compiled(HFModel(model, tok), "aot_eager", fullgraph=True))
    learn.freeze()
    trained = families.changed_by(lambda: learn.fit(1), model)
    assert "classifier.weight" in trained and not any("query" in name for name in trained)
    ids, logits, _ = learn.get_preds(act=lambda logits: logits, with_input=True)
    assert type(ids) is TensorText
    families.assert_as_alone(logits, model, theirs)


def test_a_model_whose_batches_are_divided_compiles_but_cant_be_traced():
    (theirs, tok), model = tokenizers_for("encoder"), tiny("fnet", num_hidden_layers=1)
    wrapped, ids = HFModel(model, tok).eval(), batch_of(tok, TEXTS[:2])
    families.assert_as_alone(families.compiled(wrapped)(ids), model, theirs, TEXTS[:2])
    for graph in (torch.jit.trace, exported):
        with pytest.raises(FastTokError, match="one row at a time"):
            graph(wrapped, ids)
