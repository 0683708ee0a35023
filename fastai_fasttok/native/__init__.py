"""Compiled code that the whole package shares: hash tables, buffers of rows, and array loops."""
