"""Score a checkpoint on a labelled folder, without the images that it has learnt from."""

from pathlib import Path
from typing import Any

import numpy as np

from bench.core.errors import InputError, counted
from bench.core.spec import DataSpec, ModelCard, Recipe
from bench.core.threads import Advance
from bench.data.dataset import Sample
from bench.data.held_out import HeldOut
from bench.data.marks import Marks, mark_of
from bench.data.splits.groups import find_groups
from bench.models.build import Segmenter
from bench.tasks import TASKS
from bench.tasks.semantic.mask_folders import read_truth
from bench.train.device import Device

UNKNOWN_PAST = "This checkpoint does not record which images it was trained on, so none is left out."


def evaluate(
    model: Segmenter, card: ModelCard, folder: Path, spec: DataSpec, device: Device, advance: Advance
) -> dict[str, Any]:
    task, past = TASKS[card.task], card.provenance
    if card.region and not spec.region and any(folder.rglob(card.region)):
        spec = spec.model_copy(update={"region": card.region})
    surveyed, table, void, notes = read_truth(folder, spec, task.has_objects)
    surveyed = surveyed.part([at for at, pair in enumerate(surveyed.pairs) if pair.has_image])
    if not surveyed.pairs:
        raise InputError(f"{folder} holds no images with labels. `segbench check` shows how it reads.")
    reader, label_notes = task.reader_for(card, surveyed, spec, table, void)
    marks = Marks((*past.trained_on, *past.selected_on) if past else ())
    unseen = surveyed.where(lambda fact: mark_of(fact) not in marks)
    seen = len(surveyed.pairs) - len(unseen.pairs)
    if not unseen.pairs:
        raise InputError(
            f"All {counted(seen, 'image')} in {folder} trained or selected this model, so none can test it."
        )
    groups = find_groups(unseen, reader.pixel_counts(unseen.facts)[:, :-1] > 0, spec).scenes
    samples = [
        Sample(pair, (fact.shape[0], fact.shape[1]), "", "test", group)
        for pair, fact, group in zip(unseen.pairs, unseen.facts, groups)
    ]
    held_out = HeldOut.of_samples(samples, reader, card.bands, spec)

    def predictions() -> Any:
        for done, labels in enumerate(task.learner(card, Recipe(), device).predict(model, held_out.images), 1):
            advance(done, len(samples))
            yield labels

    test = task.evidence(held_out, predictions()).test | {"groups": np.array(groups)}
    notes = [*label_notes, *notes] + [UNKNOWN_PAST] * (past is None)
    notes += [f"Left out {counted(seen, 'image')} that trained or selected this model."] * bool(seen)
    return task.summary(test, card.encoding) | {"images": len(samples), "seen": seen, "notes": notes}
