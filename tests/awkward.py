"""Random texts made of the pieces that rules and splitters get wrong."""

from hypothesis import strategies as st

WORDS = "a I no so k x_1 Hello WORLD iPhone McD don't CAN'T cannot y'all e.g. U.S. a.m. Mr. 10 3.5 5km 10am 1-2 xxbos xxup".split()  # noqa: E501, SIM905
PUNCTUATION = [
    *"!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~…—–’“”«»°€£§¿。、",
    "..",
    "...",
    "--",
    "''",
    "'s",
]
EMOTICONS = ":) :( :)) ): (: :-) ;) :* :D =3 <3 </3 >:( ^_^ o.O ._. (._.) -_- 8) :/ :'( \\\") ¯\\(ツ)/¯ 😀 👍🏽 ❤️".split()  # noqa: E501, SIM905
WHITESPACE = [" "] * 12 + [
    "  ",
    "\n",
    "\n\n",
    " \n ",
    "\t",
    "\r\n",
    "\xa0",
    "\u2003",
    "\x1c",
    "\x85",
]
MARKUP = [
    *["&amp;", "&gt;", "&lt", "&notit;", "&NotEqualTilde;", "&nbsp;", "&quot;", "&#39;", "&#146;"],
    *["&#36;", "&#x41", "&#X1F600;", "&#0;", "&#13;", "&#128;", "&#1;", "&#xD800;", "&#xFFFE;"],
    *["&#99999999999;", "&#", "&#x", "amp;", "<br />", "<unk>", "\\n", '\\"', " @.@ ", " @-@ "],
    *[" @,@ ", "http://a.com/b?c=d", "www.x.org", "a@b.co", "10.0.0.1", "8.8.8.8:80"],
]
LETTERS = [*"éÉßİıǅΣσςΑЖж中ªⅧ²٣\u0301\u200b\x00𝐀ᾈ", "ΟΔΟΣ", "Émile"]
PIECES = WORDS + PUNCTUATION + EMOTICONS + WHITESPACE * 3 + MARKUP + LETTERS

# Unbroken runs on which stock fastai is quadratic.
SLOW_UNITS = [
    "?!",
    "()",
    "😀🎉",
    "k:",
    "k:@",
    "aGVsbG8+Zm9v9A",
    "a.",
    "a-",
    ":)",
    ":) ) ",
    "'s",
    "ACGT",
]

_piece = st.sampled_from(PIECES) | st.text(st.characters(codec="utf-8"), max_size=3)
_repeated = st.tuples(
    st.lists(_piece, min_size=1, max_size=3), st.sampled_from([1, 1, 1, 2, 3, 4, 5])
)
texts = st.lists(_repeated, max_size=12).map(lambda runs: "".join("".join(p) * n for p, n in runs))
batches = st.lists(texts, min_size=1, max_size=8)


def random_text(rng, pieces=PIECES):
    runs = range(rng.choice([1, 3, 8, 20, 60]))
    return "".join(
        "".join(rng.choices(pieces, k=rng.randint(1, 3))) * rng.choice([1, 1, 1, 1, 2, 3, 4, 5])
        for _ in runs
    )
