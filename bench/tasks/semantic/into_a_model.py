"""Read another dataset's labels into a trained model's classes, with the merges and ignores of its training."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bench.core.errors import InputError, some
from bench.core.spec import DataSpec, LabelClass, ModelCard, Term
from bench.data.classfile import ClassTable
from bench.data.masks.raw import pack, spell
from bench.data.survey import Survey
from bench.tasks.semantic.class_reader import ClassReader
from bench.tasks.semantic.labels import interpret

BINARY = ([0, 1], [0, 255])


def reader_for(
    card: ModelCard, survey: Survey, spec: DataSpec, table: ClassTable | None, void: Sequence[int]
) -> tuple[ClassReader, list[str]]:
    """Labels are matched by name where both sides name them, and otherwise by their values."""
    known = _Known(card)
    own, _ = interpret(survey, known.filling_in(spec), table, void, fewest_classes=1)
    is_named = {term.label for term in own.terms if term.name} | {
        index for index, label in enumerate(own.encoding.classes) if label.name in spec.merge
    }
    becomes, strangers = dict[int, int | None](), []
    occurs = own.pixel_counts(survey.facts).sum(0) > 0
    for index, label in enumerate(own.encoding.classes):
        try:
            becomes[index] = (
                known.by_name(label.name) if index in is_named and known.has_names else known.by_value(label, own)
            )
        except KeyError:
            strangers += [label.name] * bool(occurs[index])
    if strangers:
        raise InputError(
            f"The labels hold {some(strangers)}, which {card.name} was not trained on. Its classes are "
            f"{some(card.encoding.names, 24)}. Leave a label out with --ignore LABEL, or give it one of those names "
            "with --set 'data.merge.CLASS=[\"LABEL\"]'."
        )
    index_of = {code: target for code, index in own.index_of.items() if (target := becomes.get(index)) is not None}
    ignored = own.index_of.keys() - index_of.keys()
    reader = replace(
        own,
        encoding=card.encoding.model_copy(update={"kind": own.encoding.kind}),
        index_of=index_of,
        void=own.void | ignored,
    )
    names = [own.encoding.names[index] for index, target in becomes.items() if target is None and occurs[index]]
    return reader, [f"Ignored, as in training: {some(names)}."] * bool(names)


class _Known:
    """The labels of a model's training. Its lookups give a class or None for void, and raise KeyError."""

    def __init__(self, card: ModelCard) -> None:
        self.card, classes = card, card.encoding.classes
        stated = [Term(code=label.code, name=None, label=index) for index, label in enumerate(classes)]
        self.terms = card.provenance.terms if card.provenance else stated
        self.codes = {term.code: term.label for term in self.terms}
        self.names = {label.name.casefold(): index for index, label in enumerate(classes)} | {
            term.name.casefold(): term.label for term in self.terms if term.name
        }
        unnamed = {spell(label.code, card.encoding.kind) for label in classes} | {"background", "foreground"}
        self.has_names = any(term.name for term in self.terms) or not (
            card.provenance or unnamed >= set(card.encoding.names)
        )

    def filling_in(self, spec: DataSpec) -> DataSpec:
        """What was settled in training is not guessed again from other masks."""
        settled = {"object_ids": self.card.provenance.object_ids if self.card.provenance else None}
        if 255 in self.codes and sorted(self.codes) not in BINARY:
            settled["void_255"] = self.codes[255] is None
        return spec.model_copy(update={key: value for key, value in settled.items() if getattr(spec, key) is None})

    def by_name(self, name: str) -> int | None:
        return self.names[name.casefold()]

    def by_value(self, label: LabelClass, own: ClassReader) -> int | None:
        kinds, codes = (own.encoding.kind, self.card.encoding.kind), sorted(own.index_of)
        if (
            len(self.card.encoding.classes) == 2
            and sorted(self.codes) in BINARY
            and (codes in BINARY or own.object_ids)
        ):
            return self.codes[max(self.codes) if label.code else 0]  # 1, 255 and objects' numbers all mean the same
        if label.name.casefold() in self.names and not label.name[:1].isdecimal():
            return self.by_name(label.name)  # as a merge, or a binary mask, has called it
        if kinds.count("colour") != 1:
            return self.codes[label.code]
        colours = {int(pack(np.array(each.colour))): index for index, each in enumerate(self.card.encoding.classes)}
        return colours[int(pack(np.array(label.colour)))]
