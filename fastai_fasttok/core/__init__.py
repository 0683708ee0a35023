"""The tokenizer, the corpus, and the jobs that turn texts into a corpus or padded arrays."""
