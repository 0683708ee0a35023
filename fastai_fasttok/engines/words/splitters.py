"""Describes a `tok_func` as plain data, and makes a function of it for the general engine."""

import inspect
import re
import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

from fastai_fasttok import _pickles
from fastai_fasttok.engines.words import languages, sentencepiece_model, subwords
from fastai_fasttok.engines.words.settings import SplitterSettings
from fastai_fasttok.errors import InputError, InputTypeError
from fastai_fasttok.recipe import module_of, name_of

Split = Callable[[str], Any]

# spaCy's attributes, and the method of a compiled pattern that each normally holds.
PATTERN_METHODS = {
    "prefix_search": "search",
    "suffix_search": "search",
    "infix_finditer": "finditer",
    "token_match": "match",
    "url_match": "match",
}
STOCK_METHODS = ("__init__", "tokenizer", "add_special_cases")
_FASTAI_1 = "fastai.text.transform"
_ACCEPTED = (
    "tok_func takes a fastai BaseTokenizer class, a spaCy Language, a spaCy tokenizer, a Hugging "
    "Face fast tokenizer, a trained SentencePiece tokenizer, or a function from a text to its "
    "tokens"
)
_SURROGATE = re.compile("[\ud800-\udfff]")


@_pickles.named
class Splitter(NamedTuple):
    """How texts are split into words."""

    settings: SplitterSettings
    code: Any = None

    @staticmethod
    def of_function(function: Split, lang: str = "en") -> "Splitter":
        return _splitter("function", lang, function)

    @staticmethod
    def of_sentencepiece(model: str, lang: str = "en") -> "Splitter":
        return _splitter("sentencepiece", lang, None, model=model)

    @property
    def lang(self) -> str:
        return self.settings["lang"]

    def __repr__(self) -> str:
        if self.settings["type"] == "sentencepiece":
            return "SentencePiece"
        if self.settings["type"] == "spacy" or self.code is None:
            return f"spaCy {self.settings['spacy_version']} ({self.lang})"
        return name_of(self.code)

    def __call__(self, lang: str) -> Any:
        """This is the `tok_func` of an unpickled tokenizer, so it can be called as stock's can."""
        return read_splitter(self, lang).base_tokenizer(())

    def obstacle(self) -> str | None:
        """The reason why the word engine can't run this splitter, or None if it can."""
        if self.settings["type"] == "sentencepiece":
            return None
        if self.settings["type"] != "spacy":
            return f"{self!r} is not spaCy's rule-based tokenizer"
        if self.code:
            return f"spaCy's {' and '.join(self.code)} is not a plain regular expression"
        if self.settings["algorithm"] is None:
            return f"the algorithm of {self!r} is unknown to the word engine"
        for text, pieces in self.settings["exceptions"].items():
            if "".join(pieces) != text:  # which only spaCy 2 allows
                return f"spaCy's special case {text!r} has tokens that differ from its text"
        return None

    def build(self, special_cases: Sequence[str]) -> Split:
        kind = self.settings["type"]
        if kind == "spacy":
            return _texts_of(self._spacy_tokenizer(special_cases))
        if kind == "sentencepiece":
            return sentencepiece_model.load(self.settings["model"]).split_one
        if kind == "segmenter":
            return _keeping_whole(
                special_cases, _texts_of(self.code or languages.blank(self.lang).tokenizer)
            )
        function: Split = self.code
        if kind == "class":
            return _instantiate(self.code, self.lang, special_cases).tokenizer  # type: ignore[no-any-return]
        return _accepting_docs(function)

    def base_tokenizer(self, special_cases: Sequence[str]) -> Any:
        """An object like the one that stock fastai makes of `tok_func`."""
        if self.settings["type"] == "class":
            return _instantiate(self.code, self.lang, special_cases)
        if self.settings["type"] != "spacy":
            tok, known = SimpleNamespace(), list(special_cases)

            def rebuild(cases: Sequence[str]) -> None:
                known.extend(cases)
                tok.tokenizer, tok.add_special_cases = self.build(known), rebuild

            rebuild(())
            return tok
        nlp = languages.blank(self.lang)
        nlp.tokenizer = self._spacy_tokenizer(special_cases, nlp.vocab)

        def add_special_cases(cases: Sequence[str]) -> None:
            for case in cases:
                nlp.tokenizer.add_special_case(case, [{"ORTH": case}])

        split = _texts_of(nlp.tokenizer)
        return SimpleNamespace(tok=nlp, tokenizer=split, add_special_cases=add_special_cases)

    def explainer(self, special_cases: Sequence[str]) -> Callable[[str], list[tuple[str, str]]]:
        """spaCy's `Tokenizer.explain`, which gives each token with the rule that made it."""
        if self.settings["type"] != "spacy":
            return lambda text: []
        explain = self._spacy_tokenizer(special_cases).explain
        return lambda text: explain(_SURROGATE.sub("\ue000", text))

    def exceptions(self, special_cases: Sequence[str]) -> dict[str, list[str]]:
        return {**self.settings["exceptions"], **{case: [case] for case in special_cases}}

    def _spacy_tokenizer(self, special_cases: Sequence[str], vocab: Any = None) -> Any:
        from spacy.symbols import ORTH
        from spacy.tokenizer import Tokenizer
        from spacy.vocab import Vocab

        arguments = dict(self.code or {})
        for name, (pattern, flags) in self.settings["patterns"].items():
            arguments[name] = getattr(re.compile(pattern, flags), PATTERN_METHODS[name])
        if not self.settings["faster_heuristics"] and hasattr(Tokenizer, "faster_heuristics"):
            arguments["faster_heuristics"] = False
        exceptions = self.exceptions(special_cases).items()
        rules = {text: [{ORTH: piece} for piece in pieces] for text, pieces in exceptions}
        return Tokenizer(Vocab() if vocab is None else vocab, rules, **arguments)


def read_splitter(
    tok_func: Any, lang: str, keep_class: bool = False, on_read: Callable[[Any], object] = id
) -> Splitter:
    """Describe `tok_func`. With `keep_class`, a class is not reduced to its spaCy patterns.

    `on_read` is given the user's spaCy `Language` or tokenizer, if the patterns come from one.
    """
    if subwords.stock_class_of(tok_func):
        return Splitter.of_sentencepiece(subwords.stored_model_of(tok_func), lang)
    if isinstance(tok_func, Splitter):
        if tok_func.settings["type"] == "sentencepiece":
            return Splitter.of_sentencepiece(tok_func.settings["model"], lang)
        if tok_func.lang == lang:
            return tok_func
        _require_usual_patterns(tok_func)
        return read_splitter(tok_func.code, lang, keep_class, on_read)
    tok_func = stock_class() if tok_func is None else tok_func
    if tok_func is None or (tok_func is stock_class() and _are_stock(tok_func, *STOCK_METHODS)):
        if settings := languages.read_without_spacy(lang):
            return Splitter(settings)
        tokenizer = languages.usual_rules(lang) or languages.blank(lang).tokenizer
        return _from_spacy(tokenizer, lang, blank=True)
    if is_spacy(tok_func):
        on_read(tok_func)
        return _from_spacy(getattr(tok_func, "tokenizer", tok_func), lang)
    is_class = isinstance(tok_func, type)
    if is_class and hasattr(tok_func, "tokenizer"):
        # An instance may load a model, so one is made only if it may have patterns to read.
        made = tok_func(lang) if _are_stock(tok_func, "tokenizer") else None
    elif hasattr(tok_func, "process_all") or not takes_arguments(tok_func, 1):
        hint = " Write tok_func=lambda lang: yours." if hasattr(tok_func, "tokenizer") else ""
        raise InputTypeError(f"{_ACCEPTED}, not {name_of(type(tok_func))} {tok_func!r:.60}.{hint}")
    else:
        # Only a call shows whether this is a factory, as fastai expects, or splits a text.
        try:
            made, failure = tok_func(lang), None
        except Exception as error:  # a function may rely on the shape of real texts
            made, failure = None, error
        if not hasattr(made, "tokenizer"):
            if is_class:
                cause = f"{tok_func.__name__}({lang!r}) doesn't make a tokenizer"
                raise InputTypeError(f"{_ACCEPTED}; {cause}.") from failure
            return Splitter.of_function(tok_func, lang)
    if not keep_class and _are_stock(made, "tokenizer", "add_special_cases"):
        # The usual way to customize spaCy in fastai: a subclass that only sets `self.tok`.
        on_read(nlp := cast(Any, made).tok)
        return _from_spacy(nlp.tokenizer, lang)
    return _splitter("class", lang, tok_func)


def stock_class() -> Any:
    """fastai 1's `SpacyTokenizer`, if imported. It stays the default if its name is rebound."""
    base = getattr(sys.modules.get(_FASTAI_1), "BaseTokenizer", None)
    return base and base.__subclasses__()[0]


def _are_stock(owner: Any, *names: str) -> bool:
    """Whether these methods of a class or an object are those that `SpacyTokenizer` came with."""
    methods: list[Any] = [getattr(owner, name, None) for name in names]
    return all(module_of(m) == _FASTAI_1 and "SpacyTokenizer." in m.__qualname__ for m in methods)


def _require_usual_patterns(stored: Splitter) -> None:
    if stored.settings["type"] == "spacy":
        own, usual = stored.settings, read_splitter(None, stored.lang).settings
        if own["patterns"] != usual.get("patterns") or own["exceptions"] != usual.get("exceptions"):
            raise InputError(
                f"This tokenizer was stored with other rules than spaCy's for {stored.lang!r}, and "
                "another lang would drop them. Assign a tok_func too, or None for spaCy's."
            )


def is_hugging_face(tok_func: object) -> bool:
    return not _packages_of(tok_func).isdisjoint({"tokenizers", "transformers"})


def is_spacy(tok_func: object) -> bool:
    """Whether this is a `Language` or one of spaCy's tokenizers."""
    return "spacy" in _packages_of(tok_func) and callable(tok_func)


def takes_arguments(function: Any, count: int) -> bool:
    try:
        inspect.signature(function).bind(*[""] * count)
    except TypeError:
        return False
    except ValueError:  # some built-ins have no signature
        pass
    return True


def _packages_of(value: object) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(value).__mro__}


def _splitter(kind: str, lang: str, code: Any, **settings: Any) -> Splitter:
    common = {"type": kind, "lang": lang, "has_code": code is not None}
    return Splitter(cast(SplitterSettings, common | settings), code)


def _from_spacy(tokenizer: Any, lang: str, blank: bool = False) -> Splitter:
    import spacy
    from spacy.symbols import ORTH
    from spacy.tokenizer import Tokenizer

    version = spacy.__version__
    if type(tokenizer) is not Tokenizer and not (blank and type(tokenizer) is SimpleNamespace):
        return _splitter("segmenter", lang, None if blank else tokenizer, spacy_version=version)
    patterns, functions = {}, {}
    for name, method in PATTERN_METHODS.items():
        function: Any = getattr(tokenizer, name, None)
        owner = getattr(function, "__self__", None)
        if isinstance(function, languages.Source):
            patterns[name] = [function.pattern, int(function.flags)]
        elif isinstance(owner, re.Pattern) and function.__name__ == method:
            patterns[name] = [owner.pattern, int(owner.flags)]
        elif function is not None:
            functions[name] = function
    exceptions = {
        text: [piece.get(ORTH, piece.get("ORTH", piece.get("orth"))) for piece in pieces]
        for text, pieces in sorted((tokenizer.rules or {}).items())
    }
    release = tuple(map(int, version.split(".")[:2]))
    return _splitter(
        "spacy",
        lang,
        functions or None,
        spacy_version=version,
        algorithm=2 if release == (2, 3) else 3 if (3, 3) <= release < (4, 0) else None,
        faster_heuristics=bool(getattr(tokenizer, "faster_heuristics", True)),
        patterns=patterns,
        exceptions=exceptions,
    )


def _instantiate(tokenizer_class: Any, lang: str, special_cases: Sequence[str]) -> Any:
    tokenizer = tokenizer_class(lang)
    if special_cases:
        tokenizer.add_special_cases(list(special_cases))
    return tokenizer


def _accepting_docs(function: Split) -> Split:
    def split(text: str) -> Any:
        tokens = function(text)
        return [token.text for token in tokens] if hasattr(tokens, "vocab") else tokens

    split.__name__ = name_of(function)
    return split


def _texts_of(tokenizer: Split) -> Split:
    def spacy_tokenizer(text: str) -> list[str]:
        if text.isascii() or not _SURROGATE.search(text):
            return [token.text for token in tokenizer(text)]
        # spaCy can't store a lone surrogate. A private-use character is split the same way.
        doc = tokenizer(_SURROGATE.sub("\ue000", text))
        return [text[token.idx : token.idx + len(token)] for token in doc]

    return spacy_tokenizer


def _keeping_whole(special_cases: Sequence[str], split: Split) -> Split:
    """Adds special cases to a segmenter, such as that of Chinese, which doesn't support them."""
    if not special_cases:
        return split
    cut = re.compile(rf"(?<!\S)({'|'.join(map(re.escape, special_cases))})(?: |(?!\S))").split

    def segmenter(text: str) -> list[str]:
        tokens: list[str] = []
        for index, piece in enumerate(cut(text)):
            if piece:
                tokens += [piece] if index % 2 else split(piece)
        return tokens

    return segmenter
