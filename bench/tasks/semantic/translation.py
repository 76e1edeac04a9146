"""Read another tool's masks into the truth's classes, or refuse them if they are spelt in other values."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench.core.errors import InputError, some
from bench.core.spec import LabelClass
from bench.data.facts import Facts
from bench.data.masks.raw import TRANSPARENT, Kind, pack, spell
from bench.tasks.semantic.class_reader import ClassReader
from bench.tasks.semantic.tally import are_levels, codes_of, dataset_kind

MOST_UNSEEN_CLASSES = 3  # or as many as the truth has


def translator(facts: Sequence[Facts], truth: ClassReader, may_add_classes: bool, folder: Path) -> ClassReader:
    kind, index_of, classes = dataset_kind(facts), dict(truth.index_of), list(truth.encoding.classes)
    if truth.encoding.kind == "colour":
        kind = "colour"
    elif kind == "colour":
        index_of = {int(pack(np.array(label.colour))): index for index, label in enumerate(classes)}
    codes = sorted({code for fact in facts for code in codes_of(fact, kind).tolist()})
    own = sorted(label.code for label in classes)
    if own in ([0, 1], [0, 255]) and codes in ([0, 1], [0, 255], [1], [255]):
        index_of[codes[-1]] = index_of[own[-1]]  # binary masks mean the same as 0/1 and as 0/255
    if truth.object_ids and kind != "colour":  # predictions may number their objects too
        index_of |= {code: len(classes) - 1 for code in codes if code and code not in {*index_of, *truth.void}}
    void = {*truth.void, TRANSPARENT, 0xFFFFFF if kind == "colour" else 255}
    if len(classes) > 2 and codes == [0, 255]:  # a binary mask, for a truth that is not
        void = set()
    foreign = [code for code in codes if code not in index_of and code not in void]
    predicted = {index_of[code] for code in codes if code in index_of}
    if foreign and not (may_add_classes and _may_be_unseen_classes(foreign, own, len(predicted), kind)):
        raise InputError(
            f"The masks in {folder} hold {some([spell(code, kind) for code in foreign])}, but the truth's labels are "
            f"{some([spell(code, truth.encoding.kind) for code in own], 24)}. Save the predictions in the dataset's "
            "own label values. If the truth merely lacks some classes, list them all in data.classes."
        )
    for code in foreign:
        index_of[code] = len(classes)
        classes.append(LabelClass(name=spell(code, kind), code=code, colour=(0, 0, 0)))
    return ClassReader(truth.encoding.model_copy(update={"kind": kind, "classes": tuple(classes)}), index_of)


def _may_be_unseen_classes(foreign: list[int], own: list[int], classes_predicted: int, kind: Kind) -> bool:
    """Masks in another spelling have a label that the truth lacks in place of one that it has."""
    is_binary = kind != "colour" and len(own) == 2 and are_levels(own)
    return classes_predicted == len(own) and len(foreign) <= max(MOST_UNSEEN_CLASSES, len(own)) and not is_binary
