"""Conclusions from step records: the verdict, the blame and its reasons, and profiles."""
