"""The parts of fastai 1's text API that newer libraries break give the right values."""

import functools
import subprocess
import sys

import numpy as np
import pytest
import sentencepiece
import torch

from fastai_fasttok.v1 import FastTokenizer
from tests import samples
from tests.v1.test_workflow import SENTENCE, classifier, language_model

from fastai import core
from fastai import text as fastai
from fastai.text.data import apply_rules

# On Windows, sentencepiece itself can't open a path that isn't ASCII.
WORD = "day" if sys.platform == "win32" else "día"
TINY_TRANSFORMER = {"n_layers": 3, "n_heads": 2, "d_model": 8, "d_head": 4, "d_inner": 8}
ARCHITECTURES = {
    "qrnn": (fastai.AWD_LSTM, "awd_lstm", {**samples.TINY_LSTM, "qrnn": True}),
    "transformer": (fastai.Transformer, "tfmer", TINY_TRANSFORMER),
    "xl": (fastai.TransformerXL, "tfmerXL", {**TINY_TRANSFORMER, "mem_len": 10}),
}


def architecture(name, task):
    model_class, prefix, changes = ARCHITECTURES[name]
    return {"arch": model_class, "config": getattr(fastai, f"{prefix}_{task}_config") | changes}


def short_texts(bunch, path, **options):
    table = samples.table()[:48]
    table = table.assign(text=table.text.str[:60])
    return bunch.from_df(path, table[16:], table[:16], tokenizer=FastTokenizer(), bs=8, **options)


def assert_exports_without_helpers(learn):
    learn.export()
    assert b"fasttok.v1.repairs" not in (learn.path / "export.pkl").read_bytes()
    loaded = fastai.load_learner(learn.path)
    assert torch.allclose(loaded.predict(SENTENCE)[2], learn.predict(SENTENCE)[2])


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_language_model_sees_earlier_tokens_only(name):
    model = fastai.get_language_model(vocab_sz=20, **architecture(name, "lm")).eval()

    def scores(ids):
        model.reset()
        model(torch.tensor([[9, 8, 7]]))  # Gives TransformerXL a memory, which widens its mask.
        return model(torch.tensor([ids]))[0][0]

    same = (scores([2, 3, 4, 5, 6]) == scores([2, 3, 11, 5, 6])).all(dim=1)
    assert same.tolist() == [True, True, False, False, False]


def test_attention_alone_takes_a_byte_mask():
    attention, x = fastai.MultiHeadAttention(2, 8), torch.randn(1, 3, 8)
    only_itself = 1 - torch.eye(3).byte()
    one_by_one = attention(x.transpose(0, 1)).transpose(0, 1)
    assert torch.allclose(attention(x, only_itself), one_by_one, atol=1e-5)
    assert torch.allclose(attention(x, mask=only_itself), one_by_one, atol=1e-5)


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("output_gate", [False, True])
def test_qrnn_follows_its_formula(backward, output_gate):
    from fastai.text.models.qrnn import QRNNLayer

    layer = QRNNLayer(3, 4, output_gate=output_gate, backward=backward)
    x, state = torch.randn(2, 5, 3, requires_grad=True), torch.randn(2, 4)
    output, last_state = layer(x, state)
    steps = {}
    for step in sorted(range(5), reverse=backward):
        gates = layer.linear(x[:, step])
        update = gates[:, 4:8].sigmoid()
        state = update * gates[:, :4].tanh() + (1 - update) * state
        steps[step] = state * gates[:, 8:].sigmoid() if output_gate else state
    wanted = torch.stack([steps[step] for step in range(5)], dim=1)
    assert torch.allclose(output, wanted, atol=1e-6)
    assert torch.allclose(last_state, state, atol=1e-6)
    gradients = (
        torch.autograd.grad(y.square().sum(), [x, *layer.parameters()]) for y in (output, wanted)
    )
    assert all(torch.allclose(*pair, atol=1e-5) for pair in zip(*gradients, strict=True))


def test_qrnn_carries_its_window_from_one_call_to_the_next():
    from fastai.text.models.qrnn import QRNN

    model, x = QRNN(3, 4, save_prev_x=True), torch.randn(2, 6, 3)
    whole = model(x)[0]
    model.reset()
    state = model(x[:, :3])[1]
    assert torch.allclose(model(x[:, 3:], state)[0], whole[:, 3:], atol=1e-6)


def test_qrnn_needs_no_kernels_and_sentencepiece_loads_only_when_needed(tmp_path):
    from fastai.text.models.qrnn import QRNN

    torch.save(QRNN(2, 2), tmp_path / "qrnn.pkl")
    program = (
        "import sys, torch\n"
        "torch.cuda.is_available = lambda: True\n"
        "import fastai_fasttok.v1\n"
        "assert not {'sentencepiece', 'torch.utils.cpp_extension'} & set(sys.modules)\n"
        "model = torch.load(sys.argv[1], weights_only=False)\n"
        "class OnGpu(torch.Tensor): device = torch.device('cuda')\n"
        "ones = torch.ones(1, 2, 2)\n"
        "assert model(ones.as_subclass(OnGpu))[0].equal(model(ones)[0])"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "qrnn.pkl"], check=True)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_ulmfit_with_other_architectures(name, tmp_path):
    data = short_texts(fastai.TextLMDataBunch, tmp_path, bptt=10)
    learn = fastai.language_model_learner(data, **architecture(name, "lm"), pretrained=False)
    before = learn.validate()[0]
    learn.fit(2, 1e-2)
    assert learn.validate()[0] < before
    assert learn.predict(SENTENCE, n_words=3).startswith(SENTENCE)
    learn.save_encoder("encoder")

    data = short_texts(fastai.TextClasDataBunch, tmp_path, vocab=data.vocab)
    learn = fastai.text_classifier_learner(data, **architecture(name, "clas"), pretrained=False)
    learn.load_encoder("encoder").unfreeze()
    learn.fit(1)
    assert_exports_without_helpers(learn)


def test_intrinsic_attention_is_the_gradient_at_each_token(tmp_path):
    learn = classifier(short_texts(fastai.TextClasDataBunch, tmp_path))
    interpretation = fastai.TextClassificationInterpretation.from_learner(learn)
    tokens, attention = interpretation.intrinsic_attention(SENTENCE, class_id=1)

    embedded = []
    learn.model[0].module.encoder_dp.register_forward_hook(lambda *call: embedded.append(call[2]))
    probability = learn.model.eval()(learn.data.one_item(SENTENCE)[0])[0].softmax(dim=1)[0, 1]
    wanted = torch.autograd.grad(probability, embedded)[0][0].abs().sum(dim=1)
    assert torch.allclose(attention, wanted / wanted.max(), atol=1e-5)
    page = interpretation.html_intrinsic_attention(SENTENCE, class_id=1)
    assert page.count("<span title=") == len(tokens.text.split()) == len(wanted)


class OlderOptimizer(torch.optim.SGD):
    def zero_grad(self):
        super().zero_grad(set_to_none=False)


@pytest.mark.filterwarnings("ignore:For better gradients")
@pytest.mark.parametrize("optimizer", [torch.optim.Adam, functools.partial(OlderOptimizer, lr=1)])
def test_gradients_accumulate(optimizer, tmp_path):
    data = short_texts(fastai.TextClasDataBunch, tmp_path)
    learn = fastai.text_classifier_learner(
        data, **architecture("xl", "clas"), pretrained=False, opt_func=optimizer
    )
    before = learn.model[1].layers[-1].weight.clone()
    learn.fit(1, callbacks=[fastai.AccumulateScheduler(learn, n_step=2)])
    assert all(parameter.isfinite().all() for parameter in learn.model.parameters())
    assert not torch.equal(before, learn.model[1].layers[-1].weight)


@pytest.mark.filterwarnings("ignore:For better gradients")
@pytest.mark.skipif(torch.__version__ < "2", reason="older torch keeps its gradients")
def test_an_epoch_that_ends_on_a_step_with_no_validation_leaves_the_weights_finite(tmp_path):
    data = short_texts(fastai.TextClasDataBunch, tmp_path)
    learn, data.valid_dl = classifier(data), None
    learn.fit(1, callbacks=[fastai.AccumulateScheduler(learn, n_step=2)])
    assert all(parameter.isfinite().all() for parameter in learn.model.parameters())


def test_a_weight_frozen_by_hand_moves_as_under_torchs_own_optimizer():
    def train(wrap):
        weights = [torch.nn.Parameter(torch.ones(2)) for _ in range(2)]
        optimizer = wrap(torch.optim.Adam([{"params": [weight]} for weight in weights]))
        for _ in range(3):
            sum(weights).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
            weights[0].requires_grad = False
        return [weight.tolist() for weight in weights]

    assert train(fastai.OptimWrapper) == train(lambda optimizer: optimizer)


@pytest.mark.parametrize(
    ("attend", "wanted"),
    [(lambda x, mask: x * (1 - mask), [1, 0]), (lambda x, mask: x.masked_fill(mask, 7), [1, 7])],
)
def test_the_users_own_attention_gets_the_mask_that_works(attend, wanted):
    layer = fastai.DecoderLayer(1, 2, 2, 2)
    del layer.mhra
    layer.mhra, layer.ff = attend, torch.nn.Identity()
    assert layer(torch.ones(2), torch.tensor([0, 1]).byte()).tolist() == wanted


@pytest.mark.parametrize("n_cpus", [1, 2])
@pytest.mark.parametrize("folder", ["plain", f"my texts, '{WORD}' --vocab_size=9"])
def test_sp_processor_gives_sentencepieces_ids(folder, n_cpus, tmp_path):
    path, table = tmp_path / folder, samples.table()

    def texts(processor):
        rows = fastai.TextList.from_df(table, path, cols="text", processor=processor)
        return rows.split_by_idx(range(16))

    processor = fastai.SPProcessor(vocab_sz=200, n_cpus=n_cpus)
    data = texts(processor).label_from_df("label").databunch(bs=8)
    assert sorted(file.name for file in (path / "tmp").iterdir()) == ["spm.model", "spm.vocab"]
    library = sentencepiece.SentencePieceProcessor(model_file=str(path / "tmp" / "spm.model"))
    assert data.vocab.itos == library.id_to_piece(list(range(200)))
    assert data.vocab.itos[: library.unk_id()] == ["▁" + t for t in fastai.defaults.text_spec_tok]
    wanted = library.encode([apply_rules(f"xxbos {text}") for text in table.text[:16]])
    assert [list(row) for row in data.valid_ds.x.items] == wanted
    assert data.one_item(table.text[0])[0][0].tolist() == wanted[0]
    assert_exports_without_helpers(classifier(data))

    data = texts(fastai.SPProcessor.load(path)).label_for_lm().databunch(bs=8)
    assert [list(row) for row in data.valid_ds.x.items] == wanted
    assert language_model(data).predict(SENTENCE).startswith(SENTENCE)


@pytest.mark.filterwarnings("ignore:This method is deprecated")
def test_a_folder_of_ids_loads(tmp_path):
    rows = [[2, 3, 4], [2], [4, 3], [3]]
    fastai.Vocab(list("abcde")).save(tmp_path / "itos.pkl")
    fastai.save_texts(tmp_path / "classes.txt", ["bad", "good"])
    for part in ("train", "valid"):
        np.save(tmp_path / f"{part}_ids.npy", np.array(rows, object))
        np.save(tmp_path / f"{part}_lbl.npy", [0, 1, 1, 0])
    data = fastai.TextClasDataBunch.load(tmp_path, ".", bs=2)
    assert [list(row) for row in data.train_ds.x.items] == rows
    assert [str(part) for part in data.valid_ds[2]] == ["e d", "good"]


def test_a_csv_of_one_column_keeps_its_texts_whole(tmp_path):
    (tmp_path / "one.csv").write_text("text\n" + "not this; that\n" * 100)
    assert set(fastai.TextList.from_csv(tmp_path, "one.csv").items) == {"not this; that"}
    data = fastai.TextLMDataBunch.from_csv(
        tmp_path, "one.csv", test="one.csv", text_cols=0, tokenizer=FastTokenizer(), bs=2
    )
    assert data.train_ds.x[0].text == data.test_ds.x[0].text == "xxbos not this ; that"


def test_a_chosen_delimiter_is_kept(tmp_path):
    (tmp_path / "two.csv").write_text("text;label\na, b;0\nc;1\n")
    assert list(fastai.TextList.from_csv(tmp_path, "two.csv", delimiter=";").items) == ["a, b", "c"]


def test_workers_that_are_not_forks_are_repaired_too():
    """With no main script for them to import, as in a notebook."""
    program = (
        "import multiprocessing, pandas\n"
        "multiprocessing.set_start_method('spawn')\n"
        "from fastai_fasttok.v1 import FastTokenizer\n"
        "from fastai.text import TextClasDataBunch, Tokenizer\n"
        "print(Tokenizer(n_cpus=2).process_all(['Hi']))\n"
        "df = pandas.DataFrame({'label': [0, 1] * 4, 'text': ['a b'] * 8})\n"
        "options = {'tokenizer': FastTokenizer(), 'bs': 4, 'num_workers': 1}\n"
        "data = TextClasDataBunch.from_df('.', df, df, **options)\n"
        "print([tuple(x.shape) for x, _ in data.valid_dl])"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.splitlines()[-2:] == ["[['xxmaj', 'hi']]", "[(4, 3), (4, 3)]"]


@pytest.mark.filterwarnings("ignore:You are labelling")
def test_the_right_rows_are_dropped_on_windows_with_numpy_1(monkeypatch):
    monkeypatch.setattr(core.np, "int_", np.int32)
    items = fastai.ItemList(["a1", "b2", "c3", "a4", "b5"]).split_none()
    rows = items.label_from_func(lambda item: item[0], classes=["a", "b"]).train
    assert list(rows.x.items) == ["a1", "b2", "a4", "b5"]
    assert list(rows.filter_by_func(lambda item, _: item == "b2").x.items) == ["a1", "a4", "b5"]
