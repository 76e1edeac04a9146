"""An image with its labels."""

from dataclasses import dataclass, replace
from pathlib import Path

from numpy.typing import NDArray

from bench.data.images.arrays import count_pages, may_be_a_stack
from bench.data.images.geometry import Shape
from bench.data.images.source import IMAGE_SUFFIXES, ImageSource
from bench.data.masks.files import MaskFile, foreground, is_stack
from bench.data.masks.raw import LabelSource, RawMask


@dataclass(frozen=True)
class Pair:
    name: str  # the image's path inside the dataset
    image: ImageSource
    label: LabelSource
    split: str | None = None
    group: str | None = None  # as the user's own table states it
    region: Path | None = None  # a mask of the pixels that count

    @classmethod
    def of_files(cls, root: Path, image: str, mask: str, split: str | None = None) -> Pair:
        return cls(image, ImageSource(root / image), MaskFile(root / mask), split)

    @property
    def title(self) -> str:
        return self.name if self.image.page is None else f"{self.name}, page {self.image.page + 1}"

    @property
    def files(self) -> tuple[Path, ...]:
        return (*self.image.files, *self.label.files, *filter(None, [self.region]))

    @property
    def has_image(self) -> bool:
        """A mask that is only scored stands in for its own image."""
        return self.image.files != self.label.files

    def at_page(self, page: int | None) -> Pair:
        return self if page is None else replace(self, image=replace(self.image, page=page))

    def pages(self) -> list[int | None]:
        """A stack with a mask for each page is that many samples. With one mask, its pages are bands."""
        masks = [file for file in self.label.files[:1] if file.suffix.lower() in IMAGE_SUFFIXES]
        pages = count_pages(self.image.file)
        if masks and self.has_image and all(map(may_be_a_stack, [*masks, self.image.file])):
            raise ValueError(
                "both may be stacks that were saved as colour planes. Save stacks with photometric='minisblack', or "
                "else the mask with its colours last"
            )
        if pages == 1 or not masks or not is_stack(masks[0]):
            return [None]
        if (mask_pages := count_pages(masks[0])) != pages:
            raise ValueError(f"the image has {pages} pages, and they have {mask_pages}")
        return list(range(pages))

    def read_mask(self, shape: Shape) -> RawMask:
        mask = self.label.read(shape, self.image.page)
        if not self.region:
            return mask
        inside = read_region(self.region, mask.values.shape, self.image.page)
        return replace(mask, valid=inside if mask.valid is None else inside & mask.valid)


def read_region(file: Path, shape: Shape, page: int | None) -> NDArray:
    """One page serves for a whole stack."""
    inside = foreground(MaskFile(file).read(page=page if count_pages(file) > 1 else None))
    if inside is None:
        raise ValueError(f"its region {file.name} holds more than two values")
    if inside.shape != shape:
        raise ValueError("it is {}×{}, but its region {} is {}×{}".format(*shape, file.name, *inside.shape))
    return inside
