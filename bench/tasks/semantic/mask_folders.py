"""Score a folder of predicted masks, whichever tool wrote them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError, some
from bench.core.identity import digest
from bench.core.spec import DataSpec, LabelClass
from bench.core.threads import in_threads
from bench.data.dataset import BadFiles, class_table, stated_colours
from bench.data.images import Shape
from bench.data.layouts import find_pairs
from bench.data.layouts.base import Found, Listing, Pair, without_suffix
from bench.data.layouts.roles import bare_stem
from bench.data.masks import MaskFile, pack, spell, unpack
from bench.data.survey import Facts, survey
from bench.tasks.semantic import metrics
from bench.tasks.semantic.class_reader import ClassReader
from bench.tasks.semantic.foreground import background_of
from bench.tasks.semantic.labels import interpret
from bench.tasks.semantic.tally import codes_of, dataset_kind

OVERLAY_SUFFIX = ".overlay.jpg"


@dataclass(frozen=True)
class Predictions:
    """A folder's mask for each true pair, and how to read it into the truth's classes."""

    masks: list[Pair]
    reader: ClassReader
    fingerprint: str

    def __iter__(self) -> Iterator[NDArray]:
        return in_threads(lambda mask: self.reader.read(mask.label, (0, 0)), self.masks)


def _masks_in(listing: Listing) -> list[Pair]:
    paths = [path for path in listing.images if not path.endswith(OVERLAY_SUFFIX)]
    return [Pair(path, listing.root / path, MaskFile(listing.root / path)) for path in paths]


def _endings(path: str) -> list[str]:
    """The path without its suffix, and then with ever fewer leading folders."""
    parts = without_suffix(without_suffix(path)).split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _match(folder: Path, truths: Sequence[Pair]) -> list[Pair]:
    by_ending = defaultdict(list)
    for mask in _masks_in(Listing(folder)):
        for ending in _endings(mask.name):
            by_ending[ending].append(mask)
    matched, problems = {}, []
    for truth in truths:
        endings = _endings(truth.name)
        options = [by_ending[key] for key in (*endings, *map(bare_stem, endings)) if key in by_ending]
        options = options or [by_ending[key] for e in endings for key in (f"{e}_mask", f"{e}_pred") if key in by_ending]
        found = options[0] if options else []
        found = [mask for mask in found if _endings(mask.name)[0] in endings] or found
        if len(found) != 1 or found[0] in matched:
            problems.append(f"{truth.name} ({'several fit' if found else 'none'})")
        else:
            matched[found[0]] = truth
    if problems:
        raise InputError(f"{folder} needs exactly one predicted mask of the same name for: {some(problems)}.")
    return list(matched)


def read_predictions(
    folder: Path, truths: Sequence[Pair], shapes: Sequence[Shape], truth: ClassReader, add_classes: bool = False
) -> Predictions:
    """A label that the truth lacks counts as wrong; with `add_classes` it is also a class of its own."""
    masks = _match(folder, truths)
    facts, anchors = survey(folder, masks, None, list(truth.anchors), None)
    problems = [
        fact.problem or "{}: it is {}×{}, but the truth is {}×{}".format(mask.name, *fact.shape, *shape)
        for mask, fact, shape in zip(masks, facts, shapes)
        if fact.problem or tuple(fact.shape) != tuple(shape)
    ]
    if problems:
        raise InputError(f"Cannot score the masks in {folder}: {some(problems)}.")
    reader = _translator(facts, truth, add_classes, folder)
    return Predictions(masks, replace(reader, anchors=anchors, lossy_masks=None), digest([f.label_hash for f in facts]))


def _translator(facts: list[Facts], truth: ClassReader, add_classes: bool, folder: Path) -> ClassReader:
    kind, index_of, classes = dataset_kind(facts), dict(truth.index_of), list(truth.encoding.classes)
    if truth.encoding.kind == "colour":
        kind = "colour"
    elif kind == "colour":
        index_of = {int(pack(np.array(label.colour))): index for index, label in enumerate(classes)}
    codes = sorted({code for fact in facts for code in codes_of(fact, kind).tolist()})
    if sorted(index_of) in ([0, 1], [0, 255]) and codes in ([0, 1], [0, 255], [1], [255]):
        index_of[codes[-1]] = index_of[max(index_of)]  # binary masks mean the same as 0/1 and as 0/255
    foreign = [code for code in codes if code not in index_of and code not in truth.void]
    if len(set(codes) - set(foreign) - {0}) == 0 and foreign and len(classes) > 1:
        spelt = [unpack(code) if kind == "colour" else code for code in foreign]
        raise InputError(
            f"The masks in {folder} hold {some(spelt)}, and the truth's classes are {some(truth.encoding.names)}. "
            "Save the predictions in the dataset's own label values."
        )
    for code in foreign if add_classes else ():
        index_of[code] = len(classes)
        classes.append(LabelClass(name=spell(code, kind), code=code, colour=(0, 0, 0)))
    return ClassReader(truth.encoding.model_copy(update={"kind": kind, "classes": tuple(classes)}), index_of)


def _find_truth(folder: Path, spec: DataSpec) -> Found:
    """A labelled dataset, or else a folder that holds masks alone."""
    listing = Listing(folder)
    try:
        found = find_pairs(folder, spec)
    except InputError:
        found = Found("masks", _masks_in(listing), class_files=listing.class_files())
    found.pairs += found.lone_masks.values()  # scoring needs no image
    if not found.pairs:
        raise InputError(f"{folder} holds no masks.")
    return found


def _left_out(found: Found) -> list[str]:
    """Sentences that name whatever else in the true folder is not scored."""
    problems = [problem for problem in found.problems if problem not in found.lone_masks]
    return found.notes + [f"Not scored: {problem}." for problem in problems]


def score_folders(predicted: Path, true: Path, spec: DataSpec) -> dict[str, Any]:
    found = _find_truth(true, spec)
    table, left_out = class_table(true, spec, found), _left_out(found)
    facts, anchors = survey(true, found.pairs, spec.lossy_masks, stated_colours(table), None)
    if problems := [fact.problem for fact in facts if fact.problem]:
        raise BadFiles(true, problems)
    names = [pair.name for pair in found.pairs]
    reader, notes = interpret(facts, names, spec, table, found.void, anchors, fewest_classes=1)
    predictions = read_predictions(predicted, found.pairs, [fact.shape for fact in facts], reader, add_classes=True)
    labels = predictions.reader.encoding.names

    def count(index: int) -> tuple[NDArray, NDArray]:
        truth = reader.read(found.pairs[index].label, facts[index].shape)
        guess = predictions.reader.read(predictions.masks[index].label, facts[index].shape)
        return metrics.confusion(truth, guess, len(labels)), metrics.boundary_overlap(truth, guess, len(labels))

    matrix, boundary = np.zeros((len(labels), len(labels) + 1), np.int64), np.zeros((2, len(labels)), np.int64)
    for cells, outline in in_threads(count, range(len(facts))):
        matrix += cells
        boundary += outline
    scores = metrics.scores_with_boundary(matrix, boundary, background_of(predictions.reader.encoding))
    return {
        **{key: _as_json(score) for key, score in scores.items()},
        "iou": {name: _as_json(iou) for name, iou in zip(labels, metrics.class_iou(matrix))},
        "images": len(facts),
        "notes": notes + left_out,
    }


def _as_json(score: float) -> float | None:
    return None if np.isnan(score) else float(score)
