"""Repairs a quantised model: `lift` reads it as a float model, `search` picks mends, and `lower` writes it again."""
