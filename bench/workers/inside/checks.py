"""Find what would stop a model before any training starts."""

from bench.core.errors import InputError
from bench.core.spec import ModelCard
from bench.models.build import check_weights
from bench.train import device
from bench.workers.inside.assembly import build_model
from bench.workers.jobs import Checked, CheckModels, Setting


def check_models(job: CheckModels, setting: Setting) -> Checked:
    return Checked(device.available(setting.device), {card.name: _checked_size(card, setting) for card in job.cards})


def _checked_size(card: ModelCard, setting: Setting) -> int:
    try:
        model = build_model(card, setting, blank=True)
        check_weights(card.model, setting.weights)
        return sum(tensor.nbytes for tensor in model.state_dict().values())
    except InputError as error:
        raise InputError(f"{card.name}: {error}") from None
    except Exception as error:
        if card.model.is_users_code:
            return 0  # a crash in the user's code is that model's failure, recorded when it runs
        raise InputError(f"{card.name} cannot be built: {error}") from None
