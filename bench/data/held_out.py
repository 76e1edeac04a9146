"""The test split, with all that a worker needs to score it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.core.spec import Bands, DataSpec
from bench.data.dataset import Dataset, Sample
from bench.data.images.pixel_size import Ruler
from bench.data.images.source import ImageSource
from bench.data.reading import LabelReader
from bench.data.summary import telling_samples

EXAMPLES = 4


@dataclass(frozen=True)
class HeldOut:
    samples: list[Sample]
    reader: LabelReader
    bands: Bands | None
    examples: list[int]  # the images that every entry's prediction is shown for
    ruler: Ruler

    @classmethod
    def of(cls, dataset: Dataset, most_images: int | None = None) -> HeldOut:
        """A sample is drawn without a look at the labels, so that its score stands for the whole split's."""
        indices = dataset.indices("test")
        if most_images and most_images < len(indices):
            indices = sorted(np.random.default_rng(0).permutation(indices)[:most_images].tolist())
        examples = telling_samples(dataset.pixels[indices], EXAMPLES)
        return cls.of_samples(
            [dataset.samples[i] for i in indices], dataset.reader, dataset.bands, dataset.spec, examples
        )

    @classmethod
    def of_samples(
        cls,
        samples: list[Sample],
        reader: LabelReader,
        bands: Bands | None,
        spec: DataSpec,
        examples: Sequence[int] = (),
    ) -> HeldOut:
        return cls(samples, reader, bands, list(examples), Ruler.of([s.pair.image.file for s in samples], spec))

    @property
    def images(self) -> list[ImageSource]:
        return [sample.pair.image for sample in self.samples]
