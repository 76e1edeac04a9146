"""A picture of some samples with their labels on top, to confirm by eye that labels sit on their images."""

import io
from collections.abc import Callable
from pathlib import Path

from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from bench.core.files import at_or_beside, write_whole
from bench.core.lettering import font_for, printable
from bench.core.seals import may_replace, sealed
from bench.core.threads import in_threads
from bench.data.dataset import Dataset, Sample
from bench.data.images.geometry import fitted
from bench.data.images.pixels import read_picture
from bench.data.summary import telling_samples

CELL = (180, 240)
COLUMNS = 4
PICTURES = 12
CAPTION = 18
Overlay = Callable[[NDArray, Sample], NDArray]  # a sample's labels on a small copy of its image


def write_contact_sheet(dataset: Dataset, overlay: Overlay, file: Path) -> Path:
    """Returns where it went, which is beside `file` if that is someone else's or has been edited."""
    encoding = dataset.reader.encoding
    samples = [dataset.samples[index] for index in telling_samples(dataset.pixels, PICTURES)]
    height = max(fitted(sample.shape, CELL)[0] for sample in samples) + CAPTION + 6
    width = CELL[1] + 6
    legend_top = -(-len(samples) // COLUMNS) * height + 6
    # One class of objects is shown in many colours, so that neighbours differ.
    classes = () if len(encoding.things) == len(encoding.stuff) == 1 else encoding.classes
    legend_rows = -(-len(classes) // COLUMNS)
    sheet = Image.new("RGB", (COLUMNS * width + 6, legend_top + legend_rows * CAPTION + 6), "white")
    draw = ImageDraw.Draw(sheet)

    def picture(sample: Sample) -> NDArray:
        return overlay(read_picture(sample.pair.image, CELL, dataset.bands), sample)

    for index, pixels in enumerate(in_threads(picture, samples)):
        left, top = 6 + index % COLUMNS * width, index // COLUMNS * height
        caption = f"{samples[index].split}: {samples[index].pair.title[-34:]}"
        _write(draw, (left, top + 6), caption, otherwise=samples[index].split)
        sheet.paste(Image.fromarray(pixels), (left, top + CAPTION + 3))
    for index, label in enumerate(classes):
        left, top = 6 + index % COLUMNS * width, legend_top + index // COLUMNS * CAPTION
        draw.rectangle((left, top, left + 12, top + 12), label.colour, "black")
        _write(draw, (left + 18, top), label.name[:36], otherwise=f"class {index + 1}")
    content = io.BytesIO()
    sheet.save(content, "PNG", compress_level=1)
    file = at_or_beside(file, may_replace)
    write_whole(file, sealed(content.getvalue(), file))
    return file


def _write(draw: ImageDraw.ImageDraw, at: tuple[int, int], text: str, otherwise: str) -> None:
    """Pillow's own font has little but ASCII. `otherwise` is for a text that no installed font can show."""
    text = printable(" ".join(text.split()))
    if text.isascii():
        draw.text(at, text, "black")
    elif font := font_for(text):
        draw.text(at, text, "black", ImageFont.truetype(font.file, 11))
    else:
        draw.text(at, otherwise, "black")
