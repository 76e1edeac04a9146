"""Write a predictor's masks for a file or a folder of images."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from bench.data.images import DECODE_ERRORS, in_threads, open_image, read_fitted
from bench.data.layouts.base import Listing, fold
from bench.data.masks import overlay, to_image
from bench.data.survey import Advance
from bench.errors import InputError
from bench.predict import Predictor
from bench.score import OVERLAY_SUFFIX

SOFTWARE = "segbench"


@dataclass
class Written:
    masks: list[Path] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)


def plan_outputs(source: Path, out: Path) -> dict[Path, Path]:
    """Each image's mask file. Raises before anything is written if that would replace anything but a prediction."""
    if source.is_file():
        root, images = source.parent, [source]
    else:
        if out == source:
            raise InputError(f"--out is the folder of the images themselves. Name another, such as {out / 'masks'}.")
        root, images = source, [source / path for path in Listing(source).images]
        if out.is_relative_to(source):
            images = [image for image in images if not image.is_relative_to(out)]
    if not images:
        raise InputError(f"{source} holds no images.")
    if out.exists() and not out.is_dir():
        raise InputError(f"--out {out} is a file. Name a folder.")
    stems = Counter(fold(str(image.with_suffix(""))) for image in images)
    # a.jpg and a.tif would both become a.png, so such files keep their whole names.
    targets = {
        image: out / image.parent.relative_to(root) / f"{image.name if repeats > 1 else image.stem}.png"
        for image in images
        for repeats in [stems[fold(str(image.with_suffix("")))]]
    }
    inputs = {_identity(image) for image in images} - {None}
    for target in targets.values():
        if {_identity(target), _identity(_overlay_file(target))} & inputs:
            raise InputError(f"Writing {target} would overwrite an input. Name another folder with --out.")
        if target.exists() and target.stat().st_size and not _is_prediction(target):
            raise InputError(f"{target} exists and is no prediction of segbench's. Name another folder with --out.")
    return targets


def _identity(file: Path) -> tuple[int, int] | None:
    """The same for every name of one file, through links and on disks that ignore letter case."""
    return (file.stat().st_dev, file.stat().st_ino) if file.exists() else None


def _is_prediction(file: Path) -> bool:
    """Anything else may be a mask that someone drew."""
    try:
        with open_image(file) as image:
            return image.info.get("Software") == SOFTWARE
    except DECODE_ERRORS:
        return False


def _overlay_file(mask: Path) -> Path:
    return mask.with_name(mask.stem + OVERLAY_SUFFIX)


def write_masks(predictor: Predictor, targets: dict[Path, Path], overlays: bool, advance: Advance) -> Written:
    card, signature = predictor.card, PngImagePlugin.PngInfo()
    signature.add_text("Software", SOFTWARE)

    def write(item: tuple[Path, NDArray | InputError]) -> Path | InputError:
        image, labels = item
        if isinstance(labels, InputError):
            return labels
        targets[image].parent.mkdir(parents=True, exist_ok=True)
        to_image(labels, card.encoding).save(targets[image], compress_level=1, pnginfo=signature)
        if overlays:
            blended = overlay(read_fitted(image, 1.0, card.white)[0], labels, card.encoding)
            Image.fromarray(blended).save(_overlay_file(targets[image]), quality=90)
        return targets[image]

    written = Written()
    for done, result in enumerate(in_threads(write, zip(targets, predictor.label_files(list(targets))), ahead=2), 1):
        if isinstance(result, InputError):
            written.unreadable.append(str(result))
        else:
            written.masks.append(result)
        advance(done, len(targets))
    return written
