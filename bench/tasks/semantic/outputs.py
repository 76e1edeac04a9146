"""Decide which images `predict` reads, and where each one's mask goes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from bench.core.errors import InputError, counted
from bench.core.seals import may_replace
from bench.core.spec import ModelCard
from bench.data.images.pixel_size import is_georeferenced
from bench.data.images.pixels import samples_in
from bench.data.images.source import ImageSource
from bench.data.layouts import band_files, regions
from bench.data.layouts.listing import Listing
from bench.data.layouts.names import fold

OVERLAY_SUFFIX, PROBABILITIES_SUFFIX = ".overlay.jpg", ".probabilities.tif"
FOLDERS_SEARCHED_FOR_REGIONS = 3


@dataclass(frozen=True)
class Inputs:
    root: Path  # the folder that subfolders are counted from
    files: list[Path]


@dataclass(frozen=True)
class Output:
    name: str  # the image's path from the inputs' folder
    pages: list[ImageSource]  # several for a stack
    mask: Path
    overlays: list[Path]  # one for each page, or none
    region: Path | None = None
    probabilities: Sequence[Path] = ()  # one for each page, or none
    is_map: bool = False
    as_ids: bool = False


@dataclass
class Plan:
    outputs: list[Output] = field(default_factory=list)
    incomplete: list[str] = field(default_factory=list)  # images that lack a band's file or their region
    notes: list[str] = field(default_factory=list)


def find_inputs(source: Path, out: Path) -> Inputs:
    if out.exists() and not out.is_dir():
        raise InputError(f"--out {out} is a file. Name a folder.")
    if source.is_file():
        return Inputs(source.parent, [source])
    if out == source:
        raise InputError(f"--out is the folder of the images themselves. Name another, such as {out / 'masks'}.")
    files = [source / path for path in Listing(source).images]
    if out.is_relative_to(source):
        files = [file for file in files if not file.is_relative_to(out)]
    if not files:
        raise InputError(f"{source} holds no images.")
    return Inputs(source, files)


class Wanted(NamedTuple):
    overlays: bool = False
    probabilities: bool = False
    ids: bool = False  # in place of the dataset's own label values


def plan(inputs: Inputs, out: Path, card: ModelCard, wanted: Wanted, region: Path | None) -> Plan:
    """Raises before anything is written if that would replace anything but an unchanged file of segbench's."""
    if card.objects and (wanted.probabilities or wanted.ids):
        raise InputError(f"{card.name} finds objects, and --probabilities and --ids are for classes. Leave them out.")
    planned = Plan()
    region = region or _region_nearby(inputs.root, card.region, planned)
    files = [file for file in inputs.files if not (region and file.is_relative_to(region))]
    images = _images(inputs.root, files, card, planned)
    region_of = _regions(inputs.root, list(images), region) if region else {}
    stems = Counter(_stem(name) for name in images)
    for name, source in images.items():
        if region and name not in region_of:
            planned.incomplete.append(f"{source} has no region in {region}")
            continue
        # a.jpg and a.tif would both become a.png, so such files keep their whole names.
        path = out / (name if stems[_stem(name)] > 1 else Path(name).with_suffix(""))
        pages = samples_in(source, card.bands)
        numbers = [f".{page}" for page in range(1, len(pages) + 1)] if len(pages) > 1 else [""]
        drawn = [Path(f"{path}{number}{OVERLAY_SUFFIX}") for number in numbers if wanted.overlays]
        shares = [Path(f"{path}{number}{PROBABILITIES_SUFFIX}") for number in numbers if wanted.probabilities]
        is_map = len(pages) == 1 and not card.objects and is_georeferenced(source.file)
        mask = Path(f"{path}.tif" if len(pages) > 1 or is_map else f"{path}.png")
        planned.outputs.append(Output(name, pages, mask, drawn, region_of.get(name), shares, is_map, wanted.ids))
    _refuse_overwriting(planned.outputs, [*inputs.files, *region_of.values()])
    return planned


def _images(root: Path, files: list[Path], card: ModelCard, planned: Plan) -> dict[str, ImageSource]:
    """By path from `root`. A model that was trained on a file for each band gets those files joined."""
    paths, tags = [file.relative_to(root).as_posix() for file in files], card.bands.files if card.bands else ()
    images, joined = {}, set()
    for by_tag in band_files.by_image([path for path in paths if tags and band_files.tag_of(path) in tags]):
        joined |= set(by_tag.values())
        if missing := [tag for tag in tags if tag not in by_tag]:
            planned.incomplete.append(f"{root / min(by_tag.values())} has no file for {', '.join(missing)} beside it")
        else:
            first, *more = (root / by_tag[tag] for tag in tags)
            images[band_files.untagged_path(by_tag[tags[0]])] = ImageSource(first, more_bands=tuple(more))
    return images | {path: ImageSource(root / path) for path in paths if path not in joined}


def _region_nearby(folder: Path, name: str | None, planned: Plan) -> Path | None:
    """Under the name that it had in training, in or beside the images' folder."""
    if not name:
        return None
    for above in [folder, *folder.parents][: FOLDERS_SEARCHED_FOR_REGIONS + 1]:
        if (above / name).exists():
            planned.notes.append(f"What lies outside the regions in {above / name} is void.")
            return above / name
    planned.notes.append(f"The model was trained inside regions, but '{name}' is not here. Name them with --region.")
    return None


def _regions(root: Path, names: list[str], place: Path) -> dict[str, Path]:
    if place.is_file():
        return dict.fromkeys(names, place)
    listing = Listing(place)
    # With their folders, since images/test/1.png and images/train/1.png each have a region of that name.
    folder = root.relative_to(place.parent) if root.is_relative_to(place.parent) else Path(root.name)
    name_of = {(folder / name).as_posix(): name for name in names}
    if not (found := regions.by_image(list(name_of), regions.region_files(listing, "."))):
        raise InputError(f"None of the {counted(len(listing.images), 'region')} in {place} is named like an image.")
    return {name_of[image]: place / path for image, path in found.items()}


def _stem(name: str) -> str:
    return fold(str(Path(name).with_suffix("")))


def _identity(file: Path) -> tuple[int, int] | None:
    """The same for every name of one file, through links and on disks that ignore letter case."""
    return (file.stat().st_dev, file.stat().st_ino) if file.exists() else None


def _refuse_overwriting(outputs: list[Output], inputs: list[Path]) -> None:
    identities = {_identity(file) for file in inputs} - {None}
    for file in (file for output in outputs for file in (output.mask, *output.overlays, *output.probabilities)):
        if _identity(file) in identities:
            raise InputError(f"Writing {file} would overwrite an input. Name another folder with --out.")
        refuse_unless_ours(file)


def refuse_unless_ours(file: Path) -> None:
    if not may_replace(file):
        raise not_ours(file)


def not_ours(file: Path) -> InputError:
    return InputError(
        f"{file} exists, and is not an unchanged prediction of this version of segbench. Move or delete it, or name "
        "another folder with --out."
    )
