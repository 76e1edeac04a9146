"""Trainings and feeds for the tests that run the loop in their own process."""

import numpy as np
import torch
from support import SEMANTIC, card_for

from bench.core.spec import ModelSpec, ObjectSizes, RunSpec
from bench.data.cache import Decoded
from bench.models.build import Segmenter, Sources
from bench.models.catalogue import BUILT_IN
from bench.models.for_task import build_for
from bench.tasks import TASKS
from bench.train.device import Device
from bench.train.feed import Feed
from bench.train.loop import Training

CPU = Device(torch.device("cpu"), torch.float32)


def training_of(network, recipe, where=CPU, classes=3, learner=SEMANTIC.learner):
    spec = RunSpec(name="toy", model=ModelSpec(architecture="toy"), recipe=recipe, data="")
    model = network if isinstance(network, Segmenter) else Segmenter(network, 1)
    return Training(spec, model, learner(card_for(spec.model, classes), recipe, where), where)


def feeds(arrays, *row_sets, where=CPU):
    return [Feed(Decoded(*arrays), rows, where) for rows in row_sets]


def built_in_card(name, task, size, classes=3):
    card = card_for(BUILT_IN[name].spec, classes, size, task=task)
    if task == "semantic":
        return card
    sizes = ObjectSizes(small_side=6, usual_side=8, large_side=12, usual_count=4)
    return card.model_copy(update={"encoding": card.encoding.model_copy(update={"things": (1, 2)}), "objects": sizes})


def built_in_training(name, task, where, recipe, size, classes=3):
    """With random weights."""
    card = built_in_card(name, task, size, classes)
    model = build_for(card, Sources(), blank=True)
    if model.has_frozen_encoder:  # it is built without initial weights
        model.network.encoder.init_weights()
    spec = RunSpec(name=name, model=card.model, recipe=recipe, data="", task=task)
    return Training(spec, model, TASKS[task].learner(card, recipe, where), where)


def arrays(count=12):
    labels = np.kron(np.random.default_rng(0).integers(3, size=(count, 4, 4)), np.ones((8, 8))).astype(np.int16)
    return (255 * np.eye(3)[labels]).astype(np.uint8), labels
