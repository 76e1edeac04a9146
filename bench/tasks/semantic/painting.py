"""Class indices as pictures: in a dataset's own values, or in the classes' colours."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bench.core.spec import Encoding
from bench.data.masks.raw import TRANSPARENT, channels
from bench.tasks.semantic.foreground import background_of


def colour_table(encoding: Encoding) -> NDArray:
    """A row for each class, and a last one, black, that VOID indexes."""
    return np.array([*(label.colour for label in encoding.classes), (0, 0, 0)], np.uint8)


def to_image(labels: NDArray, encoding: Encoding) -> Image.Image:
    """Class indices as a mask in the dataset's own values. Void is white, or where that is a class, the background."""
    codes = np.array([label.code for label in encoding.classes])
    white = 0xFFFFFF if encoding.kind == "colour" else 255 if codes.max() < 256 else 65535
    codes = np.append(codes, codes[background_of(encoding) or 0] if white in codes else white)
    if encoding.kind == "colour":
        table = np.column_stack([channels(codes), np.where(codes == TRANSPARENT, 0, 255)]).astype(np.uint8)
        return Image.fromarray((table if TRANSPARENT in codes else table[:, :3])[labels])
    image = Image.fromarray(codes.astype(np.uint8 if codes.max() < 256 else np.uint16)[labels])
    if encoding.kind == "palette" and image.mode == "L":
        palette = np.zeros((256, 3), np.uint8)
        palette[codes[:-1]] = colour_table(encoding)[:-1]
        image.putpalette(palette.tobytes())
    return image


def overlay(pixels: NDArray, labels: NDArray, encoding: Encoding) -> NDArray:
    return pixels // 2 + (colour_table(encoding) // 2)[labels]
