"""Operators that sample an image at positions given as data."""
