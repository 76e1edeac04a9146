"""Score a folder of predicted masks, whichever tool wrote them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError, some
from bench.core.identity import digest
from bench.core.spec import DataSpec
from bench.core.threads import in_threads
from bench.data.bad_files import BadFiles
from bench.data.classfile import ClassTable
from bench.data.dataset import class_table, stated_colours
from bench.data.images.geometry import Shape
from bench.data.images.pixel_size import Ruler
from bench.data.layouts import find_pairs, regions
from bench.data.layouts.band_files import untagged_path
from bench.data.layouts.found import Found
from bench.data.layouts.listing import Listing
from bench.data.layouts.names import without_suffix
from bench.data.layouts.roles import bare_stem
from bench.data.layouts.unread import NothingPairs
from bench.data.pairs import Pair
from bench.data.survey import Survey, survey
from bench.tasks.semantic import evidence
from bench.tasks.semantic.class_reader import ClassReader
from bench.tasks.semantic.labels import interpret
from bench.tasks.semantic.outputs import OVERLAY_SUFFIX, PROBABILITIES_SUFFIX
from bench.tasks.semantic.translation import translator


@dataclass(frozen=True)
class Predictions:
    """A folder's mask for each true pair, and how to read it into the truth's classes."""

    masks: list[Pair]
    reader: ClassReader
    fingerprint: str

    def __iter__(self) -> Iterator[NDArray]:
        return in_threads(lambda mask: self.reader.read(mask, (0, 0)), self.masks)


class Truth(NamedTuple):
    survey: Survey
    table: ClassTable | None
    void: tuple[int, ...]
    left_out: list[str]  # sentences that name whatever else in the folder is not scored


def masks_in(listing: Listing) -> list[str]:
    return [path for path in listing.images if not path.endswith((OVERLAY_SUFFIX, PROBABILITIES_SUFFIX))]


def _endings(path: str) -> list[str]:
    """The path without its suffix, and then with ever fewer leading folders."""
    parts = without_suffix(without_suffix(path)).split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def match_names(predicted: list[str], truths: Sequence[Pair], demand: str) -> dict[str, str]:
    """A path of `predicted` by the name of each true pair, which the pages of a stack share."""
    by_ending = defaultdict(list)
    for path in predicted:
        for ending in _endings(path):
            by_ending[ending].append(path)
    matched, problems = {}, []
    for name, truth in {truth.name: truth for truth in truths}.items():
        endings = _endings(name)
        if truth.image.more_bands or name.rpartition(".")[0].endswith("_0000"):
            endings += _endings(untagged_path(name))
        options = [by_ending[key] for key in (*endings, *map(bare_stem, endings)) if key in by_ending]
        options = options or [by_ending[key] for e in endings for key in (f"{e}_mask", f"{e}_pred") if key in by_ending]
        found = options[0] if options else []
        found = [path for path in found if _endings(path)[0] in endings] or found
        if len(found) != 1 or found[0] in matched:
            problems.append(f"{name} ({'several fit' if found else 'none'})")
        else:
            matched[found[0]] = name
    if problems:
        raise InputError(f"{demand} of the same name for: {some(problems)}.")
    return {name: path for path, name in matched.items()}


def read_predictions(
    folder: Path, truths: Sequence[Pair], shapes: Sequence[Shape], truth: ClassReader, may_add_classes: bool = False
) -> Predictions:
    """With `may_add_classes`, the truth may lack some of its dataset's classes. One that is predicted then joins."""
    path_of = match_names(masks_in(Listing(folder)), truths, f"{folder} needs exactly one predicted mask")
    mask_of = {name: Pair.of_files(folder, path, path) for name, path in path_of.items()}
    surveyed = survey(folder, list(mask_of.values()), None, list(truth.anchors), None)
    position = {(mask.name, mask.image.page): index for index, mask in enumerate(surveyed.pairs)}
    wanted = [(mask_of[pair.name].name, pair.image.page) for pair in truths]
    problems = surveyed.problems or [
        f"{key[0]}: its pages are not the truth's" for key in wanted if key not in position
    ]
    if not problems:
        surveyed = surveyed.part([position[key] for key in wanted])
        problems = [
            "{}: it is {}×{}, but the truth is {}×{}".format(mask.title, *fact.shape, *shape)
            for mask, fact, shape in zip(surveyed.pairs, surveyed.facts, shapes)
            if tuple(fact.shape) != tuple(shape)
        ]
    if problems:
        raise InputError(f"Cannot score the masks in {folder}: {some(list(dict.fromkeys(problems)))}.")
    reader = replace(translator(surveyed.facts, truth, may_add_classes, folder), anchors=surveyed.anchors)
    return Predictions(surveyed.pairs, reader, digest([fact.label_hash for fact in surveyed.facts]))


def _find_truth(folder: Path, spec: DataSpec, with_objects: bool) -> Found:
    """A labelled dataset, or else a folder that holds masks alone."""
    try:
        found = find_pairs(folder, spec.model_copy(update={"own_splits": False}), with_objects)
    except NothingPairs:
        listing = Listing(folder)
        region_files = regions.region_files(listing, spec.region) if spec.region else []
        masks = masks_in(listing.without({region.path for region in region_files}))
        found = Found("masks", [Pair.of_files(folder, path, path) for path in masks], class_files=listing.class_files())
        if spec.region:
            regions.attach(found, listing, region_files, spec.region)
    found.pairs += found.lone_masks.values()  # scoring needs no image
    if not found.pairs:
        raise InputError(f"{folder} holds no masks.")
    return found


def read_truth(folder: Path, spec: DataSpec, with_objects: bool = False) -> Truth:
    found = _find_truth(folder, spec, with_objects)
    table = class_table(folder, spec, found)
    surveyed = survey(folder, found.pairs, spec.lossy_masks, stated_colours(table), None)
    if surveyed.problems:
        raise BadFiles(folder, surveyed.problems)
    unscored = [f"Not scored: {problem}." for problem in found.problems if problem not in found.lone_masks]
    return Truth(surveyed, table, found.void, found.notes + unscored)


def score_folders(predicted: Path, true: Path, spec: DataSpec) -> dict[str, Any]:
    truths, table, void, left_out = read_truth(true, spec)
    facts = truths.facts
    reader, notes = interpret(truths, spec, table, void, fewest_classes=1)
    predictions = read_predictions(predicted, truths.pairs, [fact.shape for fact in facts], reader, not table)
    encoding, ruler = predictions.reader.encoding, Ruler.of([pair.image.file for pair in truths.pairs], spec)

    def count(index: int) -> evidence.Counted:
        truth = reader.read(truths.pairs[index], facts[index].shape)
        guess = predictions.reader.read(predictions.masks[index], facts[index].shape)
        return evidence.count(truth, guess, encoding, ruler, index)

    test = evidence.as_arrays(in_threads(count, range(len(facts))), ruler)
    test["groups"] = np.array([pair.group or pair.name for pair in truths.pairs])
    return evidence.summary(test, encoding) | {"images": len(facts), "notes": notes + left_out}
