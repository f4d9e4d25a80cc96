"""Casts, quantisation and packed formats."""
