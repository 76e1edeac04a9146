"""From a job's descriptions to the objects that train."""

import numpy as np
import torch

from bench.core.spec import ModelCard, RunSpec
from bench.data.cache import Decoded
from bench.models.build import Segmenter, Sources, build
from bench.tasks import TASKS
from bench.train import device
from bench.train.feed import Feed
from bench.train.loop import Training
from bench.workers.jobs import Rows, Setting


def build_model(card: ModelCard, setting: Setting, blank: bool = False) -> Segmenter:
    sources = Sources(setting.weights, setting.code)
    return build(card.model, len(card.encoding.classes), card.size, sources, blank, card.channels)


def new_training(spec: RunSpec, card: ModelCard, setting: Setting, keeps_best: bool = True) -> Training:
    chosen = device.select(setting.device)
    torch.manual_seed(int(np.random.SeedSequence([spec.seed, spec.fold]).generate_state(1)[0]))
    model, learner = build_model(card, setting), TASKS[spec.task].learner(card, spec.recipe, chosen)
    return Training(spec, model, learner, chosen, keeps_best)


def open_feed(rows: Rows, training: Training) -> Feed:
    arrays = Decoded(rows.images.open().images, rows.labels.open().labels)
    return Feed(arrays, rows.rows, training.device, training.spec.shrink, rows.extents)
