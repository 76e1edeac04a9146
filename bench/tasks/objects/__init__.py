"""Instance and panoptic segmentation: each object apart, and for the second, a class for all other pixels."""
