"""Start a study from an earlier checkpoint: its model and view of the images, and a test split that it never saw."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from bench.core.errors import InputError, counted, some
from bench.core.spec import ModelCard, Study
from bench.data.dataset import Dataset
from bench.data.marks import Marks
from bench.data.splits.assignment import LEFT_OUT
from bench.store.cards import read_card, without_weight_options


@dataclass(frozen=True)
class Start:
    file: Path
    card: ModelCard

    @classmethod
    def at(cls, file: Path) -> Start:
        return cls(file, read_card(file))

    def settings(self, study: Study, keeps_its_models: bool) -> dict[str, Any]:
        """By dotted key. The checkpoint's model takes the place of any with its name."""
        card = self.card
        if card.model.is_users_code and all(
            own.architecture != card.model.architecture for own in study.model.values()
        ):
            raise InputError(
                f"{self.file} needs the code {card.model.architecture}, which segbench does not import unasked. Use a "
                "study file that has it in a [model] table."
            )
        with self.file.open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()[:12]
        model = without_weight_options(card.model).model_copy(update={"start_digest": digest})
        settings: dict[str, Any] = {"model": {card.name: model.model_dump(mode="json")}}
        if not keeps_its_models:
            settings["models"] = [card.name]
        if not (study.data.size or study.data.crop):
            settings |= {"data.size": card.size} | (
                {"data.crop": True, "data.crop_scale": card.scale} if card.crop else {}
            )
        return (
            settings
            if card.task == study.task or study.model_fields_set >= {"task"}
            else settings | {"task": card.task}
        )

    @cached_property
    def _marks(self) -> dict[str, Marks]:
        past = self.card.provenance
        return {"train": Marks(past.trained_on), "val": Marks(past.selected_on)} if past else {}

    def split_of(self, mark: str) -> str | None:
        """That the image had for the checkpoint, if it learnt from it."""
        return next((split for split, marks in self._marks.items() if mark in marks), None)

    def view_of(self, dataset: Dataset, has_a_record: bool) -> Dataset:
        """`has_a_record` says whether this project had already fixed the dataset's splits by training on it."""
        if not self.card.provenance and not has_a_record:
            raise InputError(
                f"{self.file} does not record which images it was trained on, so a test might flatter it. Fine-tune "
                "it in the project that trained it, with --out, since that keeps its test images apart."
            )
        return self._with_its_bands(self._without_seen_tests(dataset))

    def _without_seen_tests(self, dataset: Dataset) -> Dataset:
        """A project's record or the dataset's own splits may put them there. Their near-copies go with them."""
        seen = [bool(self.split_of(sample.mark)) for sample in dataset.samples]
        groups = {sample.group for sample, is_seen in zip(dataset.samples, seen) if is_seen and sample.split == "test"}
        spoilt = [at for at in dataset.indices("test") if dataset.samples[at].group in groups]
        if len(spoilt) == len(dataset.indices("test")):
            raise InputError(f"{self.file} has learnt from every test image. Add new images to test it on.")
        if not spoilt:
            return dataset
        samples = list(dataset.samples)
        for at in spoilt:
            samples[at] = replace(samples[at], split=LEFT_OUT)
        names = some(sorted(samples[at].pair.title for at in spoilt), 3)
        note = f"Left out {counted(len(spoilt), 'test image')} that the checkpoint has learnt from: {names}."
        return replace(dataset, samples=samples, notes=[*dataset.notes, note])

    def _with_its_bands(self, dataset: Dataset) -> Dataset:
        """Its weights expect the scale that it was trained with."""
        theirs, ours = self.card.bands, dataset.bands
        if (theirs and (theirs.used, theirs.deep)) != (ours and (ours.used, ours.deep)):
            described = [
                f"the bands {some(bands.used)} of {'over ' * bands.deep}8 bits" if bands else "ordinary photos"
                for bands in (theirs, ours)
            ]
            raise InputError("{} was trained on {}, but this dataset has {}.".format(self.file, *described))
        return replace(
            dataset, bands=ours and theirs and ours.model_copy(update={"low": theirs.low, "high": theirs.high})
        )
