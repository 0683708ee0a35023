"""What users may have pickled without fastai. See tests/released.py."""

import pickle

from fastai_fasttok import FastTokenizer, errors
from tests import released

TEXTS = ["It's  NOT undone &amp; (e.g.) <ent>Sooooo</ent> so so so so a/b...\n x", "do it!", ""]
SOURCE = "if getURL(x):  # Hi\n    y ^= 1\n"


def tokens(tokenizer):
    return [tokenizer.process_all(TEXTS), list(tokenizer(TEXTS)), tokenizer.n_cpus > 0]


def rows(corpus):
    columns = corpus.columns and corpus.columns.to_pydict()
    return [corpus.to_lists(), corpus.itos, corpus.markers, columns, corpus.recipe.kind]


def copied_splitter():
    return pickle.loads(pickle.dumps(FastTokenizer(lang="xx"))).tok_func


def stock_rules(stage):
    both = (getattr(FastTokenizer(str.split, fastai=version), stage) for version in (1, 2))
    return {rule.__name__: rule for rules in both for rule in rules}


class Reverses(FastTokenizer):
    def process_text(self, t, tok):
        return super().process_text(t, tok)[:: self.step]


def subclass():
    tokenizer = Reverses(str.split)
    tokenizer.step = -1
    return tokenizer


class Replaces(FastTokenizer):
    def __init__(self):
        super().__init__(str.split)
        self.words, self.finish = {"do": "make"}, str.split
        self.pre_rules.append(self.replace)

    def replace(self, text):
        return " ".join(self.words.get(word, word) for word in self.finish(text))


def rule_results(rules):
    pre_rules, post_rules = rules
    return [
        {name: rule(TEXTS[0]) for name, rule in pre_rules.items()},
        {name: rule(["NOT", "Mine", "a b"]) for name, rule in post_rules.items()},
    ]


def described(kinds):
    return [[type(e).__name__, [b.__name__ for b in type(e).__bases__], str(e)] for e in kinds]


CASES = {
    "default-rules": (lambda: FastTokenizer(lang="xx", protect=["<ent>"]), tokens),
    "fastai-2": (lambda: FastTokenizer(lang="xx", fastai=2), tokens),
    "subclass": (subclass, tokens),
    "own-method": (Replaces, tokens),
    "own-rules": (
        lambda: FastTokenizer(
            str.split, pre_rules=[str.title, stock_rules("pre_rules")["fix_html"]], n_cpus=1
        ),
        tokens,
    ),
    "hugging-face": (
        released.small_model,
        lambda t: [tokens(t), t.encode_padded(TEXTS)["input_ids"].tolist()],
    ),
    "cubert": (
        lambda: FastTokenizer.from_cubert(skip_kinds=["COMMENT"], max_piece_length=2),
        lambda tokenizer: tokenizer.process_text(SOURCE),
    ),
    "corpus": (lambda: FastTokenizer(str.split).encode(TEXTS), rows),
    "fastai-2-corpus": (
        lambda: FastTokenizer(str.split, pre_rules=[], post_rules=[], fastai=2).encode(
            ["a b a b a"]
        ),
        lambda corpus: [rows(corpus), corpus.vocab()],
    ),
    "stored-slice": (lambda: released.stored_corpus()[1:], rows),
    "recipe": (
        lambda: FastTokenizer(str.split).encode(TEXTS).recipe,
        lambda recipe: [recipe.kind, recipe.settings, recipe.code == (str.split,)],
    ),
    "markers": (
        lambda: FastTokenizer(str.split).encode([]).markers._replace(bos=True, fields=True),
        lambda m: [m._asdict(), m.before(0), m.end],
    ),
    "splitter": (copied_splitter, lambda splitter: tokens(FastTokenizer(splitter, "xx"))),
    "stock-rules": (lambda: (stock_rules("pre_rules"), stock_rules("post_rules")), rule_results),
    "errors": (
        lambda: [kind("why") for kind in vars(errors).values() if isinstance(kind, type)],
        described,
    ),
}
