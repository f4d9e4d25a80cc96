"""A second model in lane B: the fp16, quantised, simplified or re-exported twin of model A."""
