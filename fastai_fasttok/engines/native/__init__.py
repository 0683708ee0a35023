"""Compiled pieces that the engines share: buffers, UTF-8 input and the word cache."""
