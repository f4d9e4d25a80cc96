"""The `cpu` and `numpy` backends."""
