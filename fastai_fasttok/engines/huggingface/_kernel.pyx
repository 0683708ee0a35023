"""The compiled part of the Hugging Face engine. One module, since each adds seconds to the build."""

include "kernel/alphabet.pxi"
include "kernel/word_model.pxi"
include "kernel/wordpiece.pxi"
include "kernel/byte_pairs.pxi"
include "kernel/unigram.pxi"
include "kernel/scanner.pxi"
include "kernel/aligner.pxi"
