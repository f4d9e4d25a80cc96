"""What goes wrong when a runtime runs the whole model: where, whether it is only rounding, and what cures it."""
