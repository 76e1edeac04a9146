"""What averaging runs, or flipped views, does to a model's validation score."""

import torch

from bench.core.spec import Flip
from bench.tasks import TASKS
from bench.train import device
from bench.train.stored_model import load_model
from bench.workers.inside.assembly import validation_feed
from bench.workers.jobs import Averaged, Setting, TryEnsembles


@torch.no_grad()
def try_ensembles(job: TryEnsembles, setting: Setting) -> list[Averaged]:
    chosen, spec = device.select(setting.device), job.spec
    loaded = [load_model(setting.project.checkpoint(run), trust_code=True, code=setting.code) for run in job.runs]
    models, learner = (
        [chosen.place(model) for model, _ in loaded],
        TASKS[spec.task].learner(loaded[0][1], spec.recipe, chosen),
    )
    feed, found = validation_feed(job.val, spec, chosen), []
    flips: list[Flip] = ["none", spec.recipe.flip]
    for count in sorted({1, len(models)}):
        for flip in dict.fromkeys(flips):
            if not (averaged := learner.averaged(models[:count], flip)):
                return []
            result = learner.validate(averaged.eval(), feed.in_order(1))
            found.append(Averaged(count, {"none": 1, "horizontal": 2, "both": 4}[flip], result.score))
    return found
