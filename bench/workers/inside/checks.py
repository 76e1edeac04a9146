"""Find what would stop a model before any training starts, and how much work it is."""

import time
from contextlib import suppress
from dataclasses import replace

import torch
from torch.utils.flop_counter import FlopCounterMode

from bench.core.errors import InputError
from bench.core.spec import ModelCard
from bench.models.build import Segmenter, check_weights, weights_repository
from bench.models.weights import weights_file
from bench.train import device
from bench.train.gpus import find_gpus
from bench.workers.inside.assembly import build_model
from bench.workers.inside.timing import device_flops
from bench.workers.jobs import Checked, CheckModels, Fetched, FetchWeights, Heft, Setting


def check_models(job: CheckModels, setting: Setting) -> Checked:
    devices, chosen = device.available(setting.device), device.select(setting.device)
    by_entry = {card.name: _checked_heft(card, setting) for card in job.cards}
    unused_gpu = find_gpus().problem if setting.device in ("auto", "cuda") else None
    return Checked(devices, chosen.description, device_flops(chosen), by_entry, unused_gpu)


def fetch_weights(job: FetchWeights, setting: Setting) -> Fetched:
    repository, started = weights_repository(job.model), time.perf_counter()
    try:
        if repository:
            weights_file(repository, setting.weights, is_urgent=True)
        check_weights(job.model, setting.weights)
    except InputError as error:
        return Fetched(time.perf_counter() - started, str(error))
    return Fetched(time.perf_counter() - started)


def _checked_heft(card: ModelCard, setting: Setting) -> Heft:
    try:
        model = build_model(card, setting, blank=True)
        check_weights(card.model, setting.weights)
    except InputError as error:
        raise InputError(f"{card.name}: {error}") from None
    except Exception as error:
        if card.model.is_users_code:
            return Heft(0)  # a crash in the user's code is that model's failure, recorded when it runs
        raise InputError(f"{card.name} cannot be built: {error}") from None
    heft = Heft(
        *(sum(tensor.nbytes for tensor in state.values()) for state in (model.state_dict(), model.changing_state()))
    )
    with suppress(Exception):  # not every model can run without real values
        heft = _with_operations(heft, model, card)
    return heft


@torch.no_grad()
def _with_operations(heft: Heft, model: Segmenter, card: ModelCard) -> Heft:
    model, image = model.to("meta").eval(), torch.empty(1, card.channels, *card.size, device="meta")
    with FlopCounterMode(display=False) as counter:
        features = model.encode(image) if model.has_frozen_encoder else None
        frozen = counter.get_total_flops()
        model(image, features)
    return replace(heft, flops=counter.get_total_flops(), frozen_flops=frozen)
