"""Operators that map each element by itself."""
