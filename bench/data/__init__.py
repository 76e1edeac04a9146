"""From a folder of images and labels to cached arrays. Nothing here imports torch."""
