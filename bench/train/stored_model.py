"""Build the model that a checkpoint describes, without trusting what its card says."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torch import nn

from bench.core.errors import InputError
from bench.core.spec import ModelCard
from bench.models.build import Segmenter, Sources
from bench.models.for_task import build_for
from bench.store.cards import read_card, without_weight_options
from bench.train.checkpoint import Stored, read_tensors

# An encoder is built with its classifier, or with more blocks, before they are cut off. So there is some leeway.
LEAST_SPARE_VALUES, MOST_SPARE_VALUES, SPARE_FOR_A_STORED_VALUE = 30e6, 200e6, 20
VALUES_OF_THE_SMALLEST_LAYER = 1000  # as it counts here, so that millions of tiny ones are refused too


def load_model(file: Path, trust_code: bool = False, code: Path | None = None) -> tuple[Segmenter, ModelCard]:
    card, stored = read_card(file), read_tensors(file, "model")
    if not card.model.is_users_code:
        model = _built_in(card, stored, file)
    elif trust_code:
        model = build_for(card, Sources(code=code or Path.cwd()), blank=True)
    else:
        raise InputError(
            f"{file} needs the code {card.model.architecture}, which segbench does not import unasked. If you trust "
            "it, pass --trust-code and run from the folder that holds it."
        )
    try:
        model.load_state_dict(stored.tensors)
    except RuntimeError as error:
        raise InputError(f"{file} does not fit {card.model.architecture} as it is now: {str(error)[:500]}") from None
    return model.eval(), card


def _built_in(card: ModelCard, stored: Stored, file: Path) -> Segmenter:
    offline = card.model_copy(update={"model": without_weight_options(card.model)})
    values = sum(tensor.numel() for tensor in stored.tensors.values())
    spare = min(MOST_SPARE_VALUES, LEAST_SPARE_VALUES + SPARE_FOR_A_STORED_VALUE * values)
    try:
        with _no_more_weights_than(2 * values + spare):
            return build_for(offline, Sources(), blank=True)
    except Exception as error:  # the options go to several libraries, which share no narrower base class
        cause = str(error).strip().partition("\n")[0][:300]
        raise InputError(f"{file} describes a model that cannot be built: {cause}") from None


@contextmanager
def _no_more_weights_than(most: float) -> Iterator[None]:
    """A layer registers its weights before it fills them, and until then they take no memory."""
    built = 0

    def count(_module: nn.Module, _name: str, weight: nn.Parameter) -> None:
        nonlocal built
        built += max(weight.numel(), VALUES_OF_THE_SMALLEST_LAYER)
        if built > most:
            raise ValueError("it has far more weights than the file holds.")

    with nn.modules.module.register_module_parameter_registration_hook(count):
        yield
