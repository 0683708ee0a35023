"""`explain`, `decode`, and the part of `coverage` that needs a tokenizer."""
