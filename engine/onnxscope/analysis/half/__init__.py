"""Converts a model to half precision, and finds what must stay in float32 for its outputs to hold."""
