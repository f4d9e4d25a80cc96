"""What the families share: axes, strides, offsets and ordering."""
