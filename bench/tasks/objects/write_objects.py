"""Write a predictor's objects for the images of a plan."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bench.core.errors import InputError, counted
from bench.core.spec import VOID, ModelCard
from bench.core.threads import Advance, in_threads
from bench.data.images.photos import DECODE_ERRORS
from bench.data.images.pixels import read_picture
from bench.data.layouts.coco import Document
from bench.data.masks.patches import patches_by_value
from bench.data.masks.raw import channels
from bench.data.pairs import read_region
from bench.tasks.objects.coco_files import OBJECTS, PANOPTIC, TABLE, Lists, Place, described
from bench.tasks.objects.painting import overlay
from bench.tasks.objects.predictor import ObjectPredictor
from bench.tasks.objects.scene import Object, Scene
from bench.tasks.semantic.outputs import Output, Plan, refuse_unless_ours
from bench.tasks.semantic.write_masks import Written, save, save_pages

Page = tuple[Place, Scene, Document | None]  # with its annotation for the panoptic format


def write_objects(predictor: ObjectPredictor, plan: Plan, folder: Path, advance: Advance) -> Written:
    card, written = predictor.card, Written(unreadable=list(plan.incomplete), notes=plan.notes)
    is_panoptic, objects = card.task == "panoptic", 0
    lists = Lists(folder, {output.name for output in plan.outputs}, card.encoding, predictor.threshold, is_panoptic)
    for output in plan.outputs if is_panoptic else ():
        for name in _segment_pictures(output, folder):
            refuse_unless_ours(_home_of_segments(folder) / name)
    scenes = predictor.label_files([page for output in plan.outputs for page in output.pages])
    labelled = ((output, list(islice(scenes, len(output.pages)))) for output in plan.outputs)
    results = in_threads(lambda item: _write(*item, card, folder), labelled, ahead=2)
    try:
        for done, (output, pages) in enumerate(zip(plan.outputs, results), 1):
            if isinstance(pages, InputError):
                written.unreadable.append(str(pages))
            else:
                written.masks.append(output.mask)
                for place, scene, panoptic in pages:
                    lists.add(place, scene, panoptic)
                    objects += len(scene.objects)
            advance(done, len(plan.outputs))
    finally:  # the lists must agree with the masks that were written
        lists.write()
    found = f"{counted(objects, 'object')} with a score of at least {predictor.threshold:.2f}"
    return replace(written, notes=[f"Found {found}. {TABLE} and {OBJECTS} list them.", *written.notes])


def _home_of_segments(folder: Path) -> Path:
    return (folder / PANOPTIC).with_suffix("")


def _segment_pictures(output: Output, folder: Path) -> list[str]:
    stem = output.mask.relative_to(folder).with_suffix("").as_posix()
    return [f"{stem}.png" if page.page is None else f"{stem}.{page.page + 1}.png" for page in output.pages]


def _write(output: Output, results: list[Scene | InputError], card: ModelCard, folder: Path) -> list[Page] | InputError:
    scenes = []
    for source, scene in zip(output.pages, results):
        if isinstance(scene, InputError):
            return scene
        try:
            scenes.append(
                scene.outside(~read_region(output.region, scene.shape, source.page)) if output.region else scene
            )
        except DECODE_ERRORS as error:
            return InputError(f"Cannot use {source}: {error}")
    save_pages([_as_mask(scene.ids) for scene in scenes], output.mask)
    for source, scene, file in zip(output.pages, scenes, output.overlays):
        blended = overlay(read_picture(source, None, card.bands), scene, card.encoding)
        save(Image.fromarray(blended), file, format="JPEG", quality=90)
    return [
        (
            (output.name, None if source.page is None else source.page + 1),
            scene,
            _write_segments(scene, card, folder, picture) if card.task == "panoptic" else None,
        )
        for source, scene, picture in zip(output.pages, scenes, _segment_pictures(output, folder))
    ]


def _as_mask(ids: NDArray) -> Image.Image:
    """In 16 bits, or where those are too few, as COCO spells ids in colours."""
    return Image.fromarray(ids.astype(np.uint16)) if ids.max() < 1 << 16 else _as_colours(ids)


def _as_colours(ids: NDArray) -> Image.Image:
    return Image.fromarray(channels(ids)[..., ::-1].astype(np.uint8))  # red is the lowest byte


def _write_segments(scene: Scene, card: ModelCard, folder: Path, name: str) -> Document:
    """Objects keep their ids, and the classes of stuff get the next ones."""
    assert scene.classes is not None
    ids, segments = scene.ids, scene.objects
    for value, patch in patches_by_value(np.where(ids > 0, VOID, scene.classes) - VOID):
        segments.append(Object(value + VOID, patch))
        patch.paint(ids, len(segments))
    save(_as_colours(ids), _home_of_segments(folder) / name, format="PNG", compress_level=1)
    return {"file_name": name, "segments_info": [described(each) | {"id": n} for n, each in enumerate(segments, 1)]}
