"""Ten times the rows of a corpus, with as many new words as real text of that size would have."""

import random
import string
from collections import Counter

# Distinct words grow about as (words) ** 0.7, so plain copies would flatter any cache.
GROWTH_EXPONENT = 0.7


def scaled_texts(texts, copies=10):
    """Yields `copies` lists like `texts`; in all but the first, some rare words are altered."""
    counts = Counter(word for text in texts for word in text.split())
    rare = [word for word, count in counts.items() if count == 1]
    new_per_copy = int(len(counts) * (copies**GROWTH_EXPONENT - 1) / (copies - 1))
    yield texts
    for copy in range(1, copies):
        chance = random.Random(copy)
        altered = {
            word: word[:1] + "".join(chance.choices(string.ascii_lowercase, k=3)) + word[1:]
            for word in chance.sample(rare, min(new_per_copy, len(rare)))
        }
        yield [
            "\n".join(
                " ".join([altered.get(word, word) for word in line.split(" ")])
                for line in text.split("\n")
            )
            for text in texts
        ]
