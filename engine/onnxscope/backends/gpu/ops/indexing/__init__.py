"""Operators whose data says where to read or write."""
