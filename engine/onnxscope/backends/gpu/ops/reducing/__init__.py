"""Operators that fold many elements into one: reductions, pools, normalisations and losses."""
