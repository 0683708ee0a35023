"""`HFModel`, and what both versions of fastai need in order to train on a corpus."""
