"""spaCy's regular expressions, compiled for a matcher that needs no GIL."""
