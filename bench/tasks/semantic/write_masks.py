"""Write a predictor's masks for a file or a folder of images."""

import io
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from PIL import Image

from bench.core.errors import InputError
from bench.core.files import write_whole
from bench.core.seals import may_replace, sealed
from bench.core.threads import Advance, in_threads
from bench.data.images import read_fitted
from bench.data.layouts.base import Listing, fold
from bench.tasks.semantic.mask_folders import OVERLAY_SUFFIX
from bench.tasks.semantic.painting import overlay, to_image
from bench.tasks.semantic.predictor import Predictor


@dataclass(frozen=True)
class Output:
    image: Path
    mask: Path
    overlay: Path | None


@dataclass
class Written:
    masks: list[Path] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)


def plan_outputs(source: Path, out: Path, overlays: bool) -> list[Output]:
    """Raises before anything is written if that would replace anything but an unchanged file of segbench's."""
    root, images = _images_in(source, out)
    if out.exists() and not out.is_dir():
        raise InputError(f"--out {out} is a file. Name a folder.")
    stems = Counter(_stem(image) for image in images)
    outputs = []
    for image in images:
        # a.jpg and a.tif would both become a.png, so such files keep their whole names.
        name = image.name if stems[_stem(image)] > 1 else image.stem
        folder = out / image.parent.relative_to(root)
        outputs.append(Output(image, folder / f"{name}.png", folder / f"{name}{OVERLAY_SUFFIX}" if overlays else None))
    inputs = {_identity(image) for image in images} - {None}
    for output in outputs:
        for file in filter(None, (output.mask, output.overlay)):
            if _identity(file) in inputs:
                raise InputError(f"Writing {file} would overwrite an input. Name another folder with --out.")
            _refuse_unless_ours(file)
    return outputs


def _images_in(source: Path, out: Path) -> tuple[Path, list[Path]]:
    """The folder that subfolders are counted from, and the images."""
    if source.is_file():
        return source.parent, [source]
    if out == source:
        raise InputError(f"--out is the folder of the images themselves. Name another, such as {out / 'masks'}.")
    images = [source / path for path in Listing(source).images]
    if out.is_relative_to(source):
        images = [image for image in images if not image.is_relative_to(out)]
    if not images:
        raise InputError(f"{source} holds no images.")
    return source, images


def _stem(image: Path) -> str:
    return fold(str(image.with_suffix("")))


def _identity(file: Path) -> tuple[int, int] | None:
    """The same for every name of one file, through links and on disks that ignore letter case."""
    return (file.stat().st_dev, file.stat().st_ino) if file.exists() else None


def _refuse_unless_ours(file: Path) -> None:
    if not may_replace(file):
        raise InputError(
            f"{file} exists, and is not an unchanged prediction of this version of segbench. Move or delete it, or "
            "name another folder with --out."
        )


def _save(picture: Image.Image, file: Path, **options: Any) -> None:
    content = io.BytesIO()
    picture.save(content, **options)
    _refuse_unless_ours(file)  # again: over many images, there was time to correct one
    write_whole(file, sealed(content.getvalue(), file))


def write_masks(predictor: Predictor, outputs: list[Output], advance: Advance) -> Written:
    card = predictor.card

    def write(item: tuple[Output, NDArray | InputError]) -> Path | InputError:
        output, labels = item
        if isinstance(labels, InputError):
            return labels
        _save(to_image(labels, card.encoding), output.mask, format="PNG", compress_level=1)
        if output.overlay:
            blended = overlay(read_fitted(output.image, 1.0, card.white)[0], labels, card.encoding)
            _save(Image.fromarray(blended), output.overlay, format="JPEG", quality=90)
        return output.mask

    written, predictions = Written(), predictor.label_files([output.image for output in outputs])
    for done, result in enumerate(in_threads(write, zip(outputs, predictions), ahead=2), 1):
        if isinstance(result, InputError):
            written.unreadable.append(str(result))
        else:
            written.masks.append(result)
        advance(done, len(outputs))
    return written
