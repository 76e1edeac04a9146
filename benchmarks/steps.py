"""A built-in model in training, for timing its steps."""

import torch
import torch.nn.functional as F

from bench.core.spec import Encoding, LabelClass, ModelCard, Recipe, RunSpec
from bench.models.build import Segmenter, Sources, build
from bench.models.catalogue import BUILT_IN
from bench.tasks import TASKS
from bench.train.device import Device
from bench.train.feed import Batch
from bench.train.loop import Training


def card_for(name: str, classes: int, size: tuple[int, int]) -> ModelCard:
    labels = tuple(LabelClass(name=str(code), code=code, colour=(0, 0, 0)) for code in range(classes))
    model = BUILT_IN[name].spec.model_copy(update={"pretrained": False})
    return ModelCard(name=name, model=model, encoding=Encoding(kind="grey", classes=labels), size=size)


def network_for(card: ModelCard) -> Segmenter:
    return build(card.model, len(card.encoding.classes), card.size, Sources())


def training_for(card: ModelCard, device: Device) -> tuple[Training, Batch]:
    """With a batch of 8 whose labels are patches, as real ones are."""
    recipe = Recipe(lr=1e-5, batch_size=8)
    spec = RunSpec(name=card.name, model=card.model, recipe=recipe, data="")
    learner = TASKS[card.task].learner(card, recipe, device)
    images = learner.made_up_batch(card.size).images
    patches = torch.randint(len(card.encoding.classes), (len(images), 1, 6, 8), device=device.where)
    labels = F.interpolate(patches.float(), card.size)[:, 0].short()
    return Training(spec, network_for(card), learner, device), Batch(images, labels)
