"""Read a dataset's labels as objects, and decide which classes have them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError, some
from bench.core.identity import digest
from bench.core.spec import VOID, DataSpec, Encoding, ModelCard, Term
from bench.data.classfile import ClassTable, is_background
from bench.data.facts import Facts
from bench.data.images.geometry import Shape
from bench.data.masks.patches import Part, Patch, patches_by_value
from bench.data.masks.raw import RawMask
from bench.data.pairs import Pair
from bench.data.reading import LabelPlanes
from bench.data.survey import Survey
from bench.tasks.objects.scene import Object, Scene
from bench.tasks.semantic import into_a_model
from bench.tasks.semantic.class_reader import ClassReader
from bench.tasks.semantic.labels import interpret

MOST_LAYERS = 8  # of objects on one pixel, in training
NO_OBJECTS = (
    "The labels give each pixel a class, but do not tell objects apart, so they suit only the semantic task. Objects "
    "can come as COCO, YOLO or LabelMe shapes, as a file for each, or as masks with a number for each. If these masks "
    "are such, pass --set data.object_ids=true."
)


@dataclass(frozen=True)
class ObjectReader:
    classes: ClassReader
    encoding: Encoding
    layers: int
    content: str  # a digest of the objects, which the pixels' classes do not settle
    ignored: tuple[str, ...]  # the names of classes that are void

    @property
    def identity(self) -> Any:
        return self.classes.identity, self.encoding.things, self.content

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.classes.terms

    @property
    def planes(self) -> LabelPlanes:
        return LabelPlanes(np.int32, (1 + self.layers,))

    def read(self, pair: Pair, shape: Shape) -> NDArray:
        return self.classes.read(pair, shape)

    def regions(self, pair: Pair, shape: Shape) -> NDArray:
        return self.scene(pair, shape).segments(self.encoding)[0]

    def pixel_counts(self, facts: Sequence[Facts]) -> NDArray:
        return self.classes.pixel_counts(facts)

    def census(self, facts: Sequence[Facts]) -> list[NDArray]:
        return [found[np.isin(found[:, 0], self.encoding.things)] for found in map(self.classes.objects_in, facts)]

    def scene(self, pair: Pair, shape: Shape) -> Scene:
        mask = pair.read_mask(shape)
        classes, objects = self.classes.labels_in(mask), []
        unclaimed = np.isin(classes, self.encoding.things)
        for label, (_, patch, is_crowd) in self._parts(mask):
            patch = patch if mask.valid is None else patch.where(mask.valid[patch.box.window])
            if label in self.encoding.things and patch.area:
                objects.append(Object(label, patch, is_crowd=is_crowd))
                patch.paint(unclaimed, False)
                under = classes[patch.box.window]
                under[patch.inside & (under == VOID)] = label  # an ignored object on top cuts no hole in it
        # Pixels of a thing that belong to no object are a crowd, as in Cityscapes.
        for label in np.unique(classes[unclaimed]).tolist():
            objects.append(Object(label, Patch.of(unclaimed & (classes == label)), is_crowd=True))
        return Scene(classes.shape, objects, classes)

    def _parts(self, mask: RawMask) -> list[tuple[int, Part]]:
        """Each with its class."""
        parts = mask.parts or []
        if mask.parts is None and self.classes.object_ids:
            parts = [Part(value - 1, patch) for value, patch in patches_by_value(mask.values.astype(np.int32) + 1)]
        codes = self.classes.codes_in(mask, np.array([part.value for part in parts], np.int64))
        return list(zip(self.classes.classes_of_objects(codes).tolist(), parts))


def read_objects(
    survey: Survey, spec: DataSpec, table: ClassTable | None, layout_void: Sequence[int] = (), fewest_classes: int = 2
) -> tuple[ObjectReader, list[str]]:
    classes, notes = interpret(survey, spec, table, layout_void, fewest_classes)
    if (census := classes.census(survey.facts)) is None:
        raise InputError(NO_OBJECTS)
    things = _things(classes.encoding.names, set(np.concatenate(census)[:, 0].tolist()), spec)
    encoding = classes.encoding.model_copy(update={"things": things})
    names = encoding.names
    notes.append(f"Things, whose objects are told apart: {some([names[label] for label in things], 12)}.")
    layers = min(MOST_LAYERS, max(fact.depth for fact in survey.facts))
    ignored = tuple(entry.name for entry in (table.entries if table and spec.ignore else ()) if entry.name not in names)
    return ObjectReader(classes, encoding, layers, digest([fact.parts_hash for fact in survey.facts]), ignored), notes


def reader_for(
    card: ModelCard, survey: Survey, spec: DataSpec, table: ClassTable | None, void: Sequence[int]
) -> tuple[ObjectReader, list[str]]:
    classes, notes = into_a_model.reader_for(card, survey, spec, table, void)
    if classes.census(survey.facts) is None:
        raise InputError(NO_OBJECTS)
    return ObjectReader(classes, card.encoding, layers=1, content="", ignored=()), notes


def _things(names: list[str], with_objects: set[int], spec: DataSpec) -> tuple[int, ...]:
    def labels(stated: Sequence[str], key: str) -> set[int]:
        known = {name.casefold(): label for label, name in enumerate(names)}
        if unknown := [name for name in stated if name.strip().casefold() not in known]:
            raise InputError(f"data.{key}: there is no class '{unknown[0]}'. The classes are: {some(names, 40)}.")
        return {known[name.strip().casefold()] for name in stated}

    things, stuff = labels(spec.things, "things"), labels(spec.stuff, "stuff")
    if both := things & stuff:
        raise InputError(f"'{names[min(both)]}' is in both data.things and data.stuff.")
    if without := things - with_objects:
        raise InputError(f"data.things: the labels mark no single object of '{names[min(without)]}'.")
    things = things or {label for label in with_objects - stuff if not is_background(names[label])}
    if not things:
        raise InputError("The labels mark no object, other than crowds and those that are ignored or called stuff.")
    return tuple(sorted(things))
