"""Operators that move, pad or make elements, and compute none."""
