"""The tensor panel: one tensor in both lanes, as heatmaps, a mosaic, a plot or a table."""
