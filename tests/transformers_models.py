"""Small transformers models with random weights, and what they give with no glue of ours."""

import functools
import random

import pandas as pd
import pytest
import torch
import transformers

from fastai_fasttok import FastTokenizer

if not transformers.is_torch_available():
    pytest.skip("this torch is too old for transformers", allow_module_level=True)

BERT, GPT2 = "google-bert/bert-base-cased", "openai-community/gpt2"
END = 50256
TABLE = pd.DataFrame(
    {
        "label": ["yes", "no"] * 8,
        "question": [f"Is it {'very ' * (row % 5)}good?" for row in range(16)],
        "passage": [f"It is {'not ' * (row % 3)}a film of {row} hours." for row in range(16)],
        "valid": [False] * 8 + [True] * 8,
    }
)
LONG = "so long, " * 300
# A model, its padded side and the text columns.
CLASSIFIERS = [
    (BERT, "right", ["passage"]),
    (BERT, "right", ["question", "passage"]),
    (BERT, "left", ["question", "passage"]),
    (GPT2, "right", ["passage"]),
    (GPT2, "left", ["question", "passage"]),
]


@functools.cache
def tokenizers_of(name, side="right"):
    """transformers' own, and ours."""
    theirs = transformers.AutoTokenizer.from_pretrained(name, padding_side=side)
    ours = FastTokenizer.from_hf(theirs)
    theirs.pad_token = theirs.pad_token or theirs.eos_token
    return theirs, ours


def small(name, head=transformers.AutoModelForSequenceClassification, **sizes):
    torch.manual_seed(0)
    random.seed(0)  # for the order of fastai 2's training rows
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, **sizes}
    # Large weights, so that a wrong mask or type shows.
    config = transformers.AutoConfig.from_pretrained(name, initializer_range=0.5, **sizes)
    return head.from_config(config)


def small_language_model():
    return small(GPT2, transformers.AutoModelForCausalLM)


@torch.no_grad()
def their_logits(model, tokenizer, table):
    """Each row goes through the model alone, with no padding."""
    rows = (tokenizer(*row, return_tensors="pt") for row in table.values.tolist())
    return torch.cat([model.eval()(**inputs).logits for inputs in rows])


def greedy_continuation(model, prompt, count):
    tokenizer = tokenizers_of(GPT2)[0]
    ids = tokenizer(prompt).input_ids
    for _ in range(count):
        ids.append(int(model.eval()(torch.tensor([ids])).logits[0, -1].argmax()))
    return tokenizer.decode(ids[-count:])


def take_the_likeliest(monkeypatch):
    monkeypatch.setattr(torch, "multinomial", lambda chances, _: chances.argmax())
