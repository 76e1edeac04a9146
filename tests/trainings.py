"""Trainings and feeds for the tests that run the loop in their own process."""

import torch
from support import SEMANTIC, card_for

from bench.core.spec import ModelSpec, RunSpec
from bench.data.cache import Decoded
from bench.models.build import Segmenter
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
