"""`encode_padded`: rows of ids as the padded arrays that a model takes."""
