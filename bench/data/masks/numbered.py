"""A mask of classes with a second one that numbers the objects, as Pascal VOC and Cityscapes have."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench.data.images.geometry import Shape
from bench.data.masks.files import MaskFile
from bench.data.masks.patches import Part, patches_by_value
from bench.data.masks.raw import LabelSource, RawMask

VOC_OUTLINE = {"grey": 255, "palette": 255, "colour": 0xE0E0C0}


@dataclass(frozen=True)
class NumberedObjects:
    classes: LabelSource
    numbers: Path
    first_number: int = 1  # smaller ones are no objects

    @property
    def files(self) -> tuple[Path, ...]:
        return *self.classes.files, self.numbers

    @property
    def variant(self) -> str:
        return f"{self.classes.variant} from {self.first_number}"

    def read(self, shape: Shape, page: int | None = None) -> RawMask:
        """An object has the class that most of its pixels have."""
        mask, numbered = self.classes.read(shape, page), MaskFile(self.numbers).read(page=page)
        if numbered.values.shape != mask.values.shape:
            sizes = (*mask.values.shape, self.numbers.name, *numbered.values.shape)
            raise ValueError("they are {}×{}, but their objects in {} are {}×{}".format(*sizes))
        parts = []
        for number, patch in patches_by_value(numbered.values):
            is_outline = number == VOC_OUTLINE[numbered.kind] and numbered.values.dtype != np.uint16
            if number >= self.first_number and not is_outline:
                values, counts = np.unique(patch.under(mask.values), return_counts=True)
                parts.append(Part(int(values[counts.argmax()]), patch))
        return replace(mask, parts=parts)
