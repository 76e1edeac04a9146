"""Give a new model an earlier one's weights, also where classes were added, removed or put in another order."""

import torch
from torch import Tensor

from bench.core.spec import Encoding, LabelClass, ModelCard
from bench.models.build import Segmenter, Sources
from bench.models.for_task import build_for

Places = tuple[list[int], list[int]]  # along one axis: where values go in the new tensor, and where they were


def take_over(model: Segmenter, card: ModelCard, earlier: Segmenter, earlier_card: ModelCard, sources: Sources) -> None:
    """Classes are matched by name. A new class, and any layer that the earlier model lacks, stays as it was built."""
    new, old, weights = card.encoding, earlier_card.encoding, earlier.state_dict()
    are_alike = (new.names, new.things, card.task) == (old.names, old.things, earlier_card.task)
    # An axis runs over the classes, or the things, if it grows when the model is built with one more.
    with_stuff = {} if are_alike else _shapes_with_one_more(card, sources, is_thing=False)
    with_thing = _shapes_with_one_more(card, sources, is_thing=True) if card.objects and with_stuff else with_stuff
    for name, tensor in model.state_dict().items():
        if name not in weights or weights[name].dim() != tensor.dim():
            continue
        axes = []
        for axis, sizes in enumerate(zip(tensor.shape, weights[name].shape)):
            grown = [shapes[name][axis] - sizes[0] if shapes else 0 for shapes in (with_stuff, with_thing)]
            axes.append(_places(*sizes, new, old, by_class=grown[0] > 0, for_a_thing=grown[1]))
        _copy(tensor, weights[name], axes)


def _shapes_with_one_more(card: ModelCard, sources: Sources, is_thing: bool) -> dict[str, torch.Size]:
    classes, things = card.encoding.classes, card.encoding.things
    more = {
        "classes": (*classes, LabelClass(name="", code=0, colour=(0, 0, 0))),
        "things": things + (len(classes),) * is_thing,
    }
    with torch.random.fork_rng(devices=[]):
        larger = build_for(
            card.model_copy(update={"encoding": card.encoding.model_copy(update=more)}), sources, blank=True
        )
    return {name: tensor.shape for name, tensor in larger.state_dict().items()}


def _places(size: int, old_size: int, new: Encoding, old: Encoding, by_class: bool, for_a_thing: int) -> Places | None:
    """None for an axis that is taken whole."""
    if by_class:  # a row for each class, and then any that all classes share
        shared = range(1, 1 + min(size - len(new.classes), old_size - len(old.classes)))
        pairs = _same_names(new.names, old.names) + [(size - back, old_size - back) for back in shared]
    elif for_a_thing:  # rows for the background, and then as many for each thing
        names = [["", *(encoding.names[thing] for thing in encoding.things)] for encoding in (new, old)]
        pairs = [
            (for_a_thing * to + row, for_a_thing * at + row)
            for to, at in _same_names(*names)
            for row in range(for_a_thing)
        ]
    else:
        return None if size == old_size else ([], [])
    return [to for to, _ in pairs], [at for _, at in pairs]


def _same_names(new: list[str], old: list[str]) -> list[tuple[int, int]]:
    """Two binary datasets match whatever they call their classes."""
    position = {name.casefold(): at for at, name in enumerate(old)}
    pairs = [(to, position[name.casefold()]) for to, name in enumerate(new) if name.casefold() in position]
    return [(0, 0), (1, 1)] if len(new) == len(old) == 2 and all(to == at for to, at in pairs) else pairs


def _copy(target: Tensor, source: Tensor, axes: list[Places | None]) -> None:
    if not any(axes):
        target.copy_(source)
        return
    spelt_out = [places or (list(range(size)),) * 2 for places, size in zip(axes, target.shape)]
    to, at = (
        torch.meshgrid(*(torch.tensor(own, dtype=torch.long) for own in side), indexing="ij")
        for side in zip(*spelt_out)
    )
    target[to] = source[at]
