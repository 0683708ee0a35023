"""Tokenizes files into a stored corpus. Start with `streaming.encode_files`."""
