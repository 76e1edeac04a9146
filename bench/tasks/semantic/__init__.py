"""Semantic segmentation: all that assumes one label for each pixel."""
