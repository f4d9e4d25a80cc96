"""The views. Each reads the run's mirror, and knows no other."""
