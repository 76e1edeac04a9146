"""Find each mask's image by what their names and folders share, from the strictest likeness to the loosest."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product, takewhile

from bench.core.errors import InputError, some
from bench.data.layouts.names import folder_of, without_suffix
from bench.data.layouts.roles import MARK_ANYWHERE, NAME_MARK, Place, bare_stem, beginnings

Folders = tuple[str, ...]
Context = Callable[[str | None, Folders], Hashable]  # of a file's split and folders


@dataclass(frozen=True)
class Likeness:
    """One way in which names can agree: an image's key, and the keys that a mask may be known by."""

    of_image: Callable[[Place], Hashable]
    of_mask: Callable[[Place], Iterable[Hashable]]
    # A guess is made only for a folder in which no mask has an image yet. In any other, the rest have lost theirs.
    is_a_guess: bool = False


def _exactly(split: str | None, folders: Folders) -> Hashable:
    return split, folders


# The image's and the mask's. A mask may lie one folder deeper, in that of its class.
EXACT_CONTEXT = (_exactly, _exactly)
LOOSE_CONTEXTS: tuple[tuple[Context, Context], ...] = (
    (lambda _, folders: folders, lambda _, folders: folders),
    (_exactly, lambda split, folders: (split, folders[:-1])),
    (_exactly, lambda split, folders: (split, folders[1:])),
    (lambda split, _: split, lambda split, _: split),
    (lambda *_: None, lambda *_: None),
)
SAME_NAMES = (
    Likeness(lambda image: image.stem, lambda mask: [mask.stem, bare_stem(mask.stem)]),
    Likeness(
        lambda image: NAME_MARK.sub("", image.stem),
        lambda mask: [NAME_MARK.sub("", stem) for stem in (mask.stem, bare_stem(mask.stem))],
    ),
)


def match(images: Sequence[Place], masks: Sequence[Place]) -> dict[Place, list[Place]]:
    """The masks of each image that has any."""
    matcher = _Matcher(images, masks)
    for likeness, contexts in matcher.attempts():
        for folders in (_as_they_are, matcher.shared_folders):
            if matcher.left:
                matcher.attempt(likeness, contexts, folders)
    return dict(matcher.found)


def _as_they_are(place: Place) -> Folders:
    return place.folder.rest


class _Matcher:
    def __init__(self, images: Sequence[Place], masks: Sequence[Place]) -> None:
        self.images, self.masks, self.left = images, masks, list(masks)
        self.found: dict[Place, list[Place]] = defaultdict(list)

    def attempts(self) -> Iterable[tuple[Likeness, tuple[Context, Context]]]:
        every_context = (EXACT_CONTEXT, *LOOSE_CONTEXTS)
        yield from product(SAME_NAMES, [EXACT_CONTEXT])
        if self.left and self._most_images_have_a_folder_of_masks():
            in_its_folder = Likeness(lambda image: image.stem, lambda mask: mask.folder.rest[-1:])
            yield from product([in_its_folder], LOOSE_CONTEXTS)
        yield from product(SAME_NAMES, LOOSE_CONTEXTS)
        if not self.left:
            return
        for ends in ((False, True), (True, False), (True, True)):
            yield from product([self._same_but_for_affixes(*ends)], every_context)
        yield from product([Likeness(lambda image: image.stem, self._names_that_it_extends)], every_context)
        alone_in_one_folder = Likeness(lambda image: image.folder.rest, lambda m: filter(None, [m.folder.rest]), True)
        yield alone_in_one_folder, LOOSE_CONTEXTS[-2]

    def attempt(
        self, likeness: Likeness, contexts: tuple[Context, Context], folders: Callable[[Place], Folders]
    ) -> None:
        by_key = defaultdict(list)
        for image in self.images:
            by_key[likeness.of_image(image), contexts[0](image.folder.split, folders(image))].append(image)
        in_use = {folder_of(m.path) for masks in self.found.values() for m in masks} if likeness.is_a_guess else ()
        still_left = []
        for mask in self.left:
            context = contexts[1](mask.folder.split, folders(mask))
            keys = () if folder_of(mask.path) in in_use else likeness.of_mask(mask)
            alike = next((by_key[key, context] for key in keys if (key, context) in by_key), [])
            if len(alike) > 1 and contexts is EXACT_CONTEXT:
                raise _ambiguous(alike, mask)
            if len(alike) == 1 and _compatible(alike[0], mask, folders):
                self.found[alike[0]].append(mask)
            else:
                still_left.append(mask)
        self.left = still_left

    def _most_images_have_a_folder_of_masks(self) -> bool:
        folders = {mask.folder.rest[-1:] for mask in self.left}
        return sum((image.stem,) in folders for image in self.images) > len(self.images) / 2

    @cached_property
    def _shared_parts(self) -> set[str]:
        images, masks = ({part for place in side for part in place.folder.rest} for side in (self.images, self.masks))
        return images & masks

    def shared_folders(self, place: Place) -> Folders:
        """Without the folders that only say what kind of file it is, as S2Hand/ and 1st_manual/ do."""
        rest = place.folder.rest
        outer = len(rest) - place.folder.inner
        if place.folder.role and outer and not set(rest[outer - 1].split()) <= set(place.folder.kind.split()):
            return rest  # its role's folder is plainly named, so all the others tell its samples apart
        kinds = range(outer - 1, outer) if place.folder.role else range(outer)
        return tuple(part for index, part in enumerate(rest) if part in self._shared_parts or index not in kinds)

    def _same_but_for_affixes(self, prefix: bool, suffix: bool) -> Likeness:
        """As 01_training and 01_manual1 are, where all files of a folder end alike. 7 and 007 are the same."""
        cores = _cores(self.images, prefix, suffix) | _cores(self.masks, prefix, suffix)
        return Likeness(lambda image: cores[image] or image, lambda mask: [cores[mask]], is_a_guess=True)

    @cached_property
    def _images_extend_each_other(self) -> bool:
        stems = {image.stem for image in self.images}
        return any(beginning in stems for stem in stems for beginning in beginnings(stem))

    def _names_that_it_extends(self, mask: Place) -> list[str]:
        """Where images are named 7 and 7_1, a mask 7_1 is never a second one of 7's. But 7_mask_1 is."""
        names = beginnings(mask.stem)
        if self._images_extend_each_other:
            names = [name for name in names if MARK_ANYWHERE.match(mask.stem[len(name) :].lstrip("-_. "))]
        return [without_suffix(name) for name in names]


def _cores(places: Sequence[Place], prefix: bool, suffix: bool) -> dict[Place, tuple]:
    """Each name's words and numbers, less those that all names in its folder start or end with."""
    by_folder: dict[str, dict[Place, tuple]] = defaultdict(dict)
    for place in places:
        tokens = re.findall(r"\d+|[^\W\d_]+", place.stem)
        by_folder[folder_of(place.path)][place] = tuple(token.lstrip("0") or "0" for token in tokens)

    def shared_ends(names: list[tuple]) -> tuple[int, int]:
        return _shared_start(names), _shared_start([name[::-1] for name in names])

    of_all = shared_ends([name for names in by_folder.values() for name in names.values()])
    cores: dict[Place, tuple] = {}
    for names in by_folder.values():
        start, end = shared_ends(list(names.values())) if len(names) > 1 else of_all
        cores |= {place: name[start * prefix : len(name) - end * suffix] for place, name in names.items()}
    return cores


def _shared_start(names: list[tuple]) -> int:
    return len(list(takewhile(lambda tokens: len(set(tokens)) == 1, zip(*names))))


def _compatible(image: Place, mask: Place, folders: Callable[[Place], Folders]) -> bool:
    """A loose context may fill in what one side does not say, never overrule what both say."""
    splits = image.folder.split, mask.folder.split
    ours, theirs = set(folders(image)), set(folders(mask))
    return (splits[0] == splits[1] or None in splits) and (ours <= theirs or theirs <= ours)


def _ambiguous(images: list[Place], mask: Place) -> InputError:
    return InputError(
        f"Cannot tell which of these the mask {mask.path} belongs to: {some([image.path for image in images])}. "
        "Say which to use with --set data.images=FOLDER, or with a pattern such as --set 'data.images=*.jpg'. "
        "If they are its bands, join them in a manifest.csv."
    )
