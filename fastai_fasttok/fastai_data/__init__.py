"""What both versions of fastai need to take their data from a corpus or from a CSV file."""
