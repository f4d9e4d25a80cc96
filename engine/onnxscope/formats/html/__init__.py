"""A comparison as one HTML file, which needs no network and loads nothing else."""
