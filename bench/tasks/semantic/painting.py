"""Class indices as pictures: in a dataset's own values, or in the classes' colours."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bench.core.spec import VOID, Encoding
from bench.data.masks.raw import TRANSPARENT, channels
from bench.tasks.semantic.foreground import background_of

WRONG, MISSED = (255, 96, 0), (0, 160, 255)


def colour_table(encoding: Encoding) -> NDArray:
    """A row for each class, and a last one, black, that VOID indexes."""
    return np.array([*(label.colour for label in encoding.classes), (0, 0, 0)], np.uint8)


def paint(labels: NDArray, encoding: Encoding) -> NDArray:
    """Void is striped, since any one colour may be a class's."""
    return np.where((labels == VOID)[..., None], _stripes(labels.shape), colour_table(encoding)[labels])


def _stripes(shape: tuple[int, ...]) -> NDArray:
    rows, columns = np.indices(shape, sparse=True)
    return np.where((rows + columns) // max(2, shape[1] // 128) % 2, 225, 150).astype(np.uint8)[..., None]


def mistakes(pixels: NDArray, predicted: NDArray, truth: NDArray, encoding: Encoding) -> NDArray:
    """The image in grey, with its wrong pixels in colour."""
    grey = np.repeat(pixels.mean(2, keepdims=True), 3, axis=2)
    is_wrong, is_missed = (predicted != truth) & (truth != VOID), predicted == background_of(encoding)
    marks = np.where(is_missed[..., None], MISSED, WRONG)
    return np.where(is_wrong[..., None], 0.25 * grey + 0.75 * marks, grey).astype(np.uint8)


def numbered(encoding: Encoding) -> Encoding:
    """The same classes as grey ids, counted from 0."""
    classes = tuple(label.model_copy(update={"code": index}) for index, label in enumerate(encoding.classes))
    return Encoding(kind="grey", classes=classes)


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
