"""A comparison over a series of frames: how each fares, and which one to look into."""
