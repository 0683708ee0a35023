"""Writes this folder's files with stock fastai. Run it here, in the environment of answers.json."""

import inspect
import json
import sys

import pandas as pd
import spacy
import torch

import fastai
from fastai import text

TEXTS = ["A fine film.", "NOT mine, not at all!", "So dull", "It is a fine, fine day"]
SIZES = {"emb_sz": 4, "n_hid": 4, "n_layers": 2}

inspect.getsourcefile = None  # or torch would store each class's source, and its path
torch.manual_seed(0)
frame = pd.DataFrame({"label": ["good", "bad", "bad", "good"] * 6, "text": TEXTS * 6})
frames = frame.sample(frac=1, random_state=0), frame.iloc[[3, 2, 1, 0]]
options = {"tokenizer": text.Tokenizer(n_cpus=1), "bs": 4, "num_workers": 0}
data_lm = text.TextLMDataBunch.from_df(".", *frames, bptt=5, **options)
data = text.TextClasDataBunch.from_df(".", *frames, vocab=data_lm.vocab, **options)
data_lm.save("data_lm.pkl")
data.save("data_clas.pkl")

config = {**text.awd_lstm_lm_config, **SIZES}
language = text.language_model_learner(data_lm, text.AWD_LSTM, config, pretrained=False)
language.fit(2, 1e-2)
language.export("language.pkl")
config = {**text.awd_lstm_clas_config, **SIZES}
learn = text.text_classifier_learner(
    data, text.AWD_LSTM, config=config, lin_ftrs=[4], pretrained=False, model_dir="."
)
learn.fit_one_cycle(20, 3e-2)
learn.export("classifier.pkl")
learn.save("weights")
language.model.reset()
answers = {
    "versions": [
        "python " + sys.version.split()[0],
        *(each.__name__ + " " + each.__version__ for each in (fastai, torch, pd, spacy)),
    ],
    "ids": [row.tolist() for row in data.valid_ds.x.items],
    "probabilities": {each: learn.predict(each)[2].tolist() for each in TEXTS},
    "loss": float(learn.validate()[0]),
    "next": language.pred_batch(batch=data_lm.one_item(TEXTS[0]))[0][-1].tolist(),
}
print(json.dumps(answers), file=sys.stderr)
