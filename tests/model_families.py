"""Tiny transformers models of many families, with tiny tokenizers, and each text's own logits."""

import functools
import inspect
import random
import warnings

import pandas as pd
import pytest
import tokenizers
import torch

from fastai_fasttok import FastTokenizer
from tests.transformers_models import transformers

# Id 1, with which fastai pads, is an ordinary word.
TOKENS = ["[PAD]", "it", "[UNK]", "[CLS]", "[SEP]", "[END]", "[MASK]", "is", "good", "not", "so"]
PAD, SEP, END, MASK = 0, 4, 5, 6
TEXTS = ["it is good", "good", "so " * 9 + "good", "is it", "not so good it", "it", "so " * 5, "is"]
TABLE = pd.DataFrame(
    {"label": ["no", "yes"] * 8, "text": TEXTS * 2, "valid": [False] * 8 + [True] * 8}
)
_TEMPLATES = {
    "encoder": ("[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1"),
    "decoder": ("$A", "$A $B:1"),
    "bos": ("[END] $A", "[END] $A [END]:1 $B:1"),
    "encoder-decoder": ("$A [END]", "$A [END] $B [END]"),
}
_SIZES = {
    **dict.fromkeys(["hidden_size", "d_model", "embedding_size", "pooler_hidden_size"], 16),
    **dict.fromkeys(["intermediate_size", "d_ff", "d_inner", "hidden_dim", "ffn_dim"], 16),
    **dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim", "word_embed_proj_dim"], 16),
    **dict.fromkeys(["num_hidden_layers", "decoder_layers", "num_decoder_layers"], 2),
    **dict.fromkeys(["num_attention_heads", "num_key_value_heads", "decoder_attention_heads"], 2),
    **dict.fromkeys(["head_dim", "d_kv", "d_head"], 8),
    "max_position_embeddings": 16,
    # Large weights, so that a wrong mask, position or type shows.
    **dict.fromkeys(["initializer_range", "init_std"], 0.3),
}
_OWN_OPTIONS = {
    "falcon": {"head_dim": None},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},
    "gptj": {"rotary_dim": 4},
    "longformer": {"attention_window": 4},
    "modernbert": {"cls_token_id": 3, "sep_token_id": SEP},
    "xlnet": {"max_position_embeddings": None},
}


@functools.cache
def tokenizers_for(kind, side="right"):
    """transformers' own, and ours. A decoder's has no pad, and so pads with its end token."""
    vocab = {token: i for i, token in enumerate(TOKENS)}
    pad = {} if kind in ("decoder", "bos") else {"pad_token": "[PAD]"}
    if not pad:
        vocab["very"] = vocab.pop("[PAD]")
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocab, "[UNK]"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        *_TEMPLATES[kind], special_tokens=[(token, vocab[token]) for token in TOKENS[3:6]]
    )
    names = ["input_ids", *["token_type_ids"] * (kind == "encoder"), "attention_mask"]
    theirs = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        eos_token="[SEP]" if kind == "encoder" else "[END]",
        padding_side=side,
        model_input_names=names,
        **pad,
    )
    return theirs, FastTokenizer.from_hf(theirs)


def _options(family, **changes):
    usual = transformers.AutoConfig.for_model(family)
    options = {name: size for name, size in _SIZES.items() if hasattr(usual, name)}
    options |= _OWN_OPTIONS.get(family, {})
    options = {usual.attribute_map.get(k, k): v for k, v in options.items() if v is not None}
    ids = {"pad_token_id": PAD, "eos_token_id": END, "bos_token_id": END}
    if usual.is_encoder_decoder:
        ids["decoder_start_token_id"] = PAD
    if "id2label" not in changes:
        options["num_labels"] = 2
    return {"vocab_size": len(TOKENS), **options, **ids, **changes}


def tiny(family, head="SequenceClassification", **changes):
    torch.manual_seed(0)
    random.seed(0)  # for the order of fastai 2's training rows
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # some families use what torch has deprecated
        if family == "gemma3":
            vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
            options = {
                "text_config": _options("gemma3_text", **changes),
                "vision_config": {**vision, "num_attention_heads": 2},
            }
        else:
            options = _options(family, **changes)
        config = transformers.AutoConfig.for_model(family, **options)
        return getattr(transformers, f"AutoModelFor{head}").from_config(config).eval()


def kind_of(model):
    model = getattr(model, "body", model)
    if model.config.is_encoder_decoder:
        return "encoder-decoder"
    is_encoder = type(model.config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    return "encoder" if is_encoder else "decoder"


@torch.no_grad()
def each_alone(model, tokenizer, texts=TEXTS):
    # The tiny tokenizers serve many families, some of which take no token types or no mask.
    names = inspect.signature(model.forward).parameters
    rows = (tokenizer(text, return_tensors="pt").items() for text in texts)
    inputs = ({k: v for k, v in row if k in names} for row in rows)
    outputs = (model.eval()(**each) for each in inputs)
    return [getattr(output, "logits", output)[0] for output in outputs]


def assert_as_alone(logits, model, tokenizer, texts=TEXTS):
    wanted = torch.stack(each_alone(model, tokenizer, texts))
    assert wanted.std(dim=0).min() > 1e-3  # the texts get different logits
    torch.testing.assert_close(logits, wanted, atol=1e-4, rtol=1e-4)


class OwnHead(torch.nn.Module):
    """A head of the user's own, which returns a plain tensor. `pool` takes states and a mask."""

    def __init__(self, pool, body=None):
        super().__init__()
        self.body, self.pool = (body or tiny("bert")).base_model, pool
        self.head, self.calls = torch.nn.Linear(16, 2), 0

    def forward(self, input_ids, attention_mask):
        self.calls += 1
        states = self.body(input_ids, attention_mask=attention_mask).last_hidden_state
        return self.head(self.pool(states, attention_mask[..., None]))


class Around(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, ids):
        return self.inner(ids)


def masked_mean(states, mask):
    return (states * mask).sum(1) / mask.sum(1)


def compiled(model, backend="eager", **options):
    if not hasattr(torch, "compile"):
        pytest.skip("this torch is too old to compile")
    torch.compiler.reset()
    return torch.compile(model, backend=backend, **options)


def changed_by(action, model):
    """The names of the weights that `action` changes."""
    before = {name: weight.clone() for name, weight in model.named_parameters()}
    action()
    return {name for name, weight in model.named_parameters() if not weight.equal(before[name])}
