"""From a job's descriptions to the objects that train."""

import numpy as np
import torch

from bench.core.identity import digest
from bench.core.spec import ModelCard, RunSpec
from bench.data.cache import Decoded
from bench.data.shelf import Shelf
from bench.models.build import Segmenter, Sources
from bench.models.for_task import build_for
from bench.tasks import TASKS
from bench.train import device
from bench.train.checkpoint import read_tensors
from bench.train.crops import Cropper
from bench.train.features import FeatureCache
from bench.train.feed import Feed, Source
from bench.train.loop import Training
from bench.train.stored_model import load_model
from bench.train.transfer import take_over
from bench.workers.jobs import Rows, Setting


def build_model(card: ModelCard, setting: Setting, blank: bool = False) -> Segmenter:
    return build_for(card, Sources(setting.weights, setting.code), blank)


def new_training(spec: RunSpec, card: ModelCard, setting: Setting, keeps_best: bool = True) -> Training:
    chosen = device.select(setting.device)
    torch.manual_seed(int(np.random.SeedSequence([spec.seed, spec.fold]).generate_state(1)[0]))
    model = build_model(card, setting, blank=spec.starts_trained)
    if spec.init:
        model.load_state_dict(read_tensors(setting.project.checkpoint(spec.init), "model").tensors)
    elif spec.model.start_digest:
        assert setting.start
        earlier = load_model(setting.start, trust_code=True, code=setting.code)
        take_over(model, card, *earlier, Sources(code=setting.code))
    return Training(spec, model, TASKS[spec.task].learner(card, spec.recipe, chosen), chosen, keeps_best)


def open_feeds(train: Rows, val: Rows, training: Training, setting: Setting) -> tuple[Feed, Feed]:
    spec, source = training.spec, train.images.open()
    features = _feature_cache(train, training, setting)
    validation = validation_feed(val, spec, training.device, features)
    if spec.recipe.crop_size:  # no two crops are alike, so their features cannot be kept
        return _crops(train, source, training), validation
    return Feed(source, train.rows, training.device, spec.shrink, shape=spec.size, features=features), validation


def validation_feed(val: Rows, spec: RunSpec, where: device.Device, features: FeatureCache | None = None) -> Feed:
    source = val.images.open()
    return Feed(
        source._replace(labels=val.labels.open().labels) if val.labels and isinstance(source, Decoded) else source,
        val.rows,
        where,
        spec.shrink,
        val.extents,
        shape=spec.size,
        label_shape=spec.validation_size if spec.size else None,
        features=features,
    )


def _crops(train: Rows, source: Source, training: Training) -> Feed:
    spec, decoded = training.spec, train.images.size
    assert spec.recipe.crop_size and train.contents
    seen = spec.size or decoded
    height, width = map(min, spec.recipe.crop_size, seen)
    window = round(height * decoded[0] / seen[0]), round(width * decoded[1] / seen[1])
    cropper = Cropper(
        lambda position: source.row(train.rows[position]).classes, train.contents, window, spec.recipe.rare_share
    )
    return Feed(source, train.rows, training.device, spec.shrink, shape=(height, width), cropper=cropper)


def _feature_cache(train: Rows, training: Training, setting: Setting) -> FeatureCache | None:
    if not training.model.has_frozen_encoder:
        return None
    spec = training.spec
    name = digest(train.images.folder.name, spec.model, spec.size, spec.shrink)
    return FeatureCache(training.model, Shelf(setting.project.features / name, setting.feature_bytes), training.device)
