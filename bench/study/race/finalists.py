"""The command that compares a race's finalists fairly."""

from dataclasses import replace

from bench.study.command import command_for
from bench.study.context import Context
from bench.study.race.lanes import Lane

FINALISTS = 3
TIMES_THE_BUDGET = 20  # for three seeds and a search of each


def fair_command(context: Context, best_first: list[Lane]) -> str:
    """All at the winner's size. It is empty if the winner had no rival."""
    winner, records = best_first[0].run.spec, context.store.entries(context.comparison_id)
    names = [lane.name if lane.name in context.entries else records[lane.name].model for lane in best_first]
    if len(set(names)) == 1:
        return ""
    settings = dict(context.options.settings or {})
    if context.dataset.spec.crop:
        scale = context.fast_model.card(context.settings.task, winner.size).scale
        settings |= {"data.crop": True, "data.crop_scale": round(scale, 3)}
    if winner.recipe.crop_size:
        settings["recipe.crop_size"] = "{}x{}".format(*winner.recipe.crop_size)
    is_built_in = str(context.options.study).lower() == "auto"
    options = replace(
        context.options,
        study=(context.settings.task if context.task.has_objects else "unet") if is_built_in else context.options.study,
        models=list(dict.fromkeys(names))[:FINALISTS],
        size=winner.size,
        budget=TIMES_THE_BUDGET * (context.settings.budget or 0),
        settings=(settings if is_built_in else settings | {"race": False}) or None,
    )
    return command_for(options)
