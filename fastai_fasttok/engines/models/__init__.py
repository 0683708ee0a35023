"""What the engines of pretrained models share: boundary tokens, truncation and padded arrays."""
