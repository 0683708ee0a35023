"""What both generations of fastai share."""
