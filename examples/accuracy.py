"""Does the tokenizer matter? One small classifier, three tokenizers, three seeds each.

The classifier averages embeddings of a text's tokens. It is trained from scratch, so this shows
what tokens alone do, not what a pretrained model loses when it gets tokens that it doesn't know.
"""

import argparse
import statistics
import sys
import time

import numpy as np
import pandas as pd
import spacy  # noqa: F401  (imported here so that it isn't counted as tokenizing)
import torch
from torch import nn

from fastai_fasttok import FastTokenizer
from fastai_fasttok.cli.inputs import add_reading, read_columns

TOKENIZERS = {
    "whitespace": lambda: FastTokenizer(str.split, pre_rules=[], post_rules=[]),
    "whitespace, lower-cased": lambda: FastTokenizer(
        str.split, pre_rules=[str.lower], post_rules=[]
    ),
    "spaCy with fastai's rules": FastTokenizer,
    "BERT (uncased)": lambda: FastTokenizer.from_hf("google-bert/bert-base-uncased"),
}
SEEDS = (0, 1, 2)
EPOCHS = 8
BATCH_SIZE = 128
WIDTH = 64
MIN_FREQ = 2


def accuracy(corpus, labels, train, valid, test, seed):
    """Test accuracy at the epoch that does best on the validation rows."""
    torch.manual_seed(seed)
    counts = np.bincount(np.concatenate([corpus[i] for i in train]), minlength=len(corpus.itos))
    known = counts >= MIN_FREQ
    numbers = np.where(known, known.cumsum(), 0)
    embed = nn.EmbeddingBag(known.sum() + 1, WIDTH)
    nn.init.normal_(embed.weight, std=0.02)
    classify = nn.Sequential(nn.Dropout(0.2), nn.Linear(WIDTH, int(labels.max()) + 1))
    optimizer = torch.optim.Adam([*embed.parameters(), *classify.parameters()], 5e-3, fused=True)

    def logits(rows):
        texts = [corpus[i] for i in rows]
        starts = np.cumsum([0, *map(len, texts[:-1])])
        return classify(embed(torch.tensor(numbers[np.concatenate(texts)]), torch.tensor(starts)))

    def score(rows):
        return (logits(rows).argmax(1) == labels[rows]).float().mean().item()

    scores = []
    for _ in range(EPOCHS):
        classify.train()
        for batch in torch.tensor(train)[torch.randperm(len(train))].split(BATCH_SIZE):
            optimizer.zero_grad()
            nn.functional.cross_entropy(logits(batch.tolist()), labels[batch]).backward()
            optimizer.step()
        classify.eval()
        scores.append((score(valid), score(test)))
    return max(scores, key=lambda pair: pair[0])[1]


def compare(table, text="text", label="label"):
    labels = torch.tensor(pd.factorize(table[label])[0])
    order = np.random.default_rng(0).permutation(len(table))
    tenth = len(table) // 10
    test, valid, train = np.split(order, [tenth, 2 * tenth])
    results = []
    for name, make in TOKENIZERS.items():
        make()  # so that no download is timed
        start = time.perf_counter()
        corpus = make().encode(table[text])
        seconds = time.perf_counter() - start
        percents = [100 * accuracy(corpus, labels, train, valid, test, seed) for seed in SEEDS]
        results.append(
            {
                "tokens": name,
                "accuracy, %": statistics.mean(percents),
                "lowest": min(percents),
                "highest": max(percents),
                "tokenizing, s": seconds,
            }
        )
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", help="a CSV, or any table that `fasttok encode` reads")
    parser.add_argument("--text", default="text", help="the text column")
    parser.add_argument("--label", default="label", help="the label column")
    add_reading(parser)
    options = parser.parse_args()
    texts, labels = read_columns(options.csv, [options.text, options.label], options)
    if len(texts) < 20:
        sys.exit(f"This needs at least 20 rows, but got {len(texts)}.")
    table = pd.DataFrame({"text": texts, "label": labels})
    print(pd.DataFrame(compare(table)).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
