"""The user's own splits, from folders, lists, tables and file names. What may be held out is never trained on."""

from dataclasses import replace

from bench.core.errors import counted, some
from bench.core.spec import DataSpec
from bench.data.layouts.found import Found
from bench.data.layouts.listing import Listing
from bench.data.layouts.names import EVALUATION, folder_of, split_in
from bench.data.layouts.split_lists import apply_split_lists, stated_split, unclear
from bench.data.pairs import Pair


def settle(found: Found, listing: Listing, spec: DataSpec) -> None:
    """Give each pair the split that the user meant, or None where segbench is to choose."""
    if spec.own_splits:
        found.pairs = _by_file_names([_as_stated(pair, spec) for pair in found.pairs])
        apply_split_lists(found, listing, spec)
        found.pairs = _place_evaluation(found.pairs)
        _refuse_unclear(found.pairs)
    else:
        found.pairs = list({pair.name: replace(pair, split=None) for pair in found.pairs}.values())


def _as_stated(pair: Pair, spec: DataSpec) -> Pair:
    if not spec.splits:
        return pair
    names = [*reversed(folder_of(pair.name).split("/")), *(file.stem for file in pair.label.files[:1])]
    return replace(pair, split=stated_split(names, spec) or pair.split)


def _by_file_names(pairs: list[Pair]) -> list[Pair]:
    """As in train_1.png and testA_1.png, provided that every file's name gives a split."""
    if any(pair.split for pair in pairs) or not all(split_in(pair.image.file.stem) for pair in pairs):
        return pairs
    named = [replace(pair, split=split_in(pair.image.file.stem)) for pair in pairs]
    return named if len({pair.split for pair in named}) > 1 else pairs


def _place_evaluation(pairs: list[Pair]) -> list[Pair]:
    splits = {pair.split for pair in pairs}
    place = "val" if "test" in splits and "val" not in splits else "test"
    return [replace(pair, split=place) if pair.split == EVALUATION else pair for pair in pairs]


def _refuse_unclear(pairs: list[Pair]) -> None:
    splits = {pair.split for pair in pairs}
    if {"train", None} <= splits:
        others = [pair for pair in pairs if not pair.split]
        known = {part for pair in pairs if pair.split for part in folder_of(pair.name).split("/")}
        names = [part for pair in others for part in folder_of(pair.name).split("/") if part and part not in known]
        names = list(dict.fromkeys(names or [file.stem for pair in others for file in pair.label.files[:1]]))
        where = f"{counted(len(others), 'image')}, such as {others[0].name}, lie outside the training split"
        raise unclear(f"{where} ({some(names, 3)})", names[0] if names else "FOLDER")
    if splits == {"val", "test"}:
        name = next(
            part for pair in pairs if pair.split == "val" for part in [*pair.name.split("/"), "val"] if split_in(part)
        )
        raise unclear("There are validation and test images, and none for training", name)
