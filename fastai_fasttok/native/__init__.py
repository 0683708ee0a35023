"""Compiled pieces that all else shares: tables, rows of UTF-8 and of ids, and array loops."""
