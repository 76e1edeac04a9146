"""From an image file of any depth and band count to the pixels that a model sees."""
