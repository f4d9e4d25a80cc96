"""What views need of a GPU tensor, so that it need not be read back: reductions, and its buffer on loan."""
