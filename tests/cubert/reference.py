"""CuBERT's behaviour in plain, slow Python, on top of the `tokenize` module of Python 3.11."""

import io
import keyword
import re
import sys
import tokenize
import unicodedata

# From 3.12 on, `tokenize` is another lexer.
AVAILABLE = sys.version_info < (3, 12)
MAPPINGS = {"\n": "___NLCHAR___", "\r": "___CR___", "^": "___CARET___"}
NEWLINE = "___NEWLINE___"
FAILURE = [("ERROR", "___ERROR___"), ("EOS", "___EOS___")]
_KINDS = {"NAME": "IDENTIFIER", "OP": "PUNCTUATION", "ERRORTOKEN": "ERROR"}
_LABELS = {
    "NEWLINE": ("NEWLINE", NEWLINE),
    "NL": ("PUNCTUATION", "___NL___"),
    "DEDENT": ("KEYWORD", "___DEDENT___"),
    "ENDMARKER": ("EOS", "___EOS___"),
}


def lex(source):
    """Pairs of kind and text."""
    try:
        found = list(tokenize.generate_tokens(io.StringIO(source.rstrip(), "\n").readline))
    except (tokenize.TokenError, IndentationError):
        return FAILURE
    tokens = []
    for token in found:
        name = tokenize.tok_name[token.type]
        if name == "NEWLINE" and not token.string:
            continue
        if name == "INDENT":
            tokens.append(("KEYWORD", "___INDENT___" + token.string))
        elif name == "NAME" and keyword.iskeyword(token.string):
            tokens.append(("KEYWORD", token.string))
        else:
            tokens.append(_LABELS.get(name, (_KINDS.get(name, name), token.string)))
    return tokens


def _class_in_name(c):
    return "_" if c == "_" else {"Lu": "U", "Lt": "T"}.get(unicodedata.category(c), "L")


def _class_in_text(c):
    return "U" if c.isupper() else "L" if c.islower() else "D" if c.isdigit() else "S"


def _name_cuts(name):
    classes = "".join(map(_class_in_name, name))
    for i in range(1, len(name)):
        before, this, after = classes[i - 1], classes[i], classes[i + 1 : i + 2]
        starts_word = this == "U" and (before != "U" or after == "L")
        if this != "_" and (before == "_" or this == "T" or starts_word):
            yield i


def _text_cuts(text):
    classes = "".join(map(_class_in_text, text))
    for i in range(1, len(text)):
        pair = text[i - 1 : i + 1]
        if classes[i - 1 : i + 1] == "UL":
            yield i - 1
        elif classes[i - 1] != classes[i] or (
            any(map(str.isspace, pair)) and pair not in ("  ", "\t\t")
        ):
            yield i
    for run in re.finditer(" +|\t+", text):
        yield from range(run.start(), run.end(), 20)


def split(kind, token_text, max_piece_length):
    if kind in ("KEYWORD", "PUNCTUATION", "NEWLINE", "EOS"):
        return [token_text]
    cuts = {"IDENTIFIER": _name_cuts, "NUMBER": lambda _: ()}.get(kind, _text_cuts)(token_text)
    bounds = sorted({0, *cuts, len(token_text)})
    return [
        token_text[i : min(i + max_piece_length, bounds[n + 1])]
        for n, start in enumerate(bounds[:-1])
        for i in range(start, bounds[n + 1], max_piece_length)
    ]


def tokens(source, skip_kinds=(), reserved_words=(), max_piece_length=15, mappings=None):
    table = str.maketrans(mappings or MAPPINGS)
    result = []
    for kind, token_text in lex(source):
        if kind not in skip_kinds:
            kind = "KEYWORD" if token_text in reserved_words else kind
            *others, last = [p.translate(table) for p in split(kind, token_text, max_piece_length)]
            result += [piece + "^" for piece in others] + [last]
    return result


def model_ids(source, entries, skip_kinds=(), **options):
    """The ids of the source's sentences, one after another."""
    pieces = tokens(source, skip_kinds=[*skip_kinds, "EOS"], **options)
    if pieces and pieces[-1] != NEWLINE:
        pieces.append(NEWLINE)
    numbers = {entry: i for i, entry in enumerate(entries) if entry}
    alphabet = set("".join(entries) + "\\_u;0123456789") - {"\n"}
    longest = max(map(len, entries))
    ids = []
    for piece in pieces:
        escaped = piece.replace("\\", "\\\\").replace("_", "\\u")
        rest = "".join(c if c in alphabet else f"\\{ord(c)};" for c in escaped) + "_"
        while rest:
            entry = next(rest[:n] for n in range(longest, 0, -1) if rest[:n] in numbers)
            ids.append(numbers[entry])
            rest = rest[len(entry) :]
    return ids
