"""Tell masks whose values number the objects of each image from masks whose values are classes."""

from collections.abc import Set

import numpy as np

from bench.core.errors import InputError, some
from bench.core.spec import DataSpec
from bench.data.classfile import ClassEntry, ClassTable
from bench.data.layouts.names import words
from bench.data.layouts.object_folders import OBJECT_WORDS
from bench.data.masks.files import MaskParts
from bench.data.masks.raw import as_codes, unpack
from bench.data.survey import Survey
from bench.tasks.semantic.tally import Tally, codes_of

MASKS_LOOKED_AT = 16
# Below these, classes are the likelier reading: a liver and its tumour are also numbered 1 and 2, in one piece each.
LEAST_HIGHEST_COUNT, FEWEST_DIFFERENT_COUNTS = 4, 3
FEWEST_ONE_OFF_IDS, FEWEST_CROWDED_IDS, CROWD = 24, 64, 10
LEAST_HIGHEST_WITH_GAPS, LEAST_SHARE_KEPT = 8, 0.6
MOST = 0.9
LEAST_SHARE_WHOLE, LEAST_SHARE_FREE = 0.75, 0.5


def object_ids(
    survey: Survey, tally: Tally, spec: DataSpec, table: ClassTable | None, void: set[int]
) -> frozenset[int]:
    """The codes that each stand for an object, if that is how the masks are numbered."""
    if tally.kind != "colour" and spec.void_255 is not False:  # void, unless the numbering has simply got that far
        void = void | {code for code in (255, 65535) if code - 1 not in tally.pixels and len(tally.pixels) > 2}
    ids = frozenset(tally.pixels.keys() - void - {background_code(tally)})
    if spec.object_ids is not None:
        return ids if spec.object_ids else frozenset()
    may_be_classes = spec.merge or (table and len(table.entries) > 2)
    seem_to = not may_be_classes and _seems_to_number_objects(survey, tally, ids)
    return ids if seem_to or _is_known_to_number_objects(survey) else frozenset()


def fold_into_one_class(tally: Tally, ids: frozenset[int], table: ClassTable | None) -> ClassTable:
    """Make them one class, and return the names of that and the background."""
    stated = [entry.name for entry in table.entries] if table else []
    if len(stated) > 2:
        raise InputError(f"The masks number objects of one class, but {table and table.source} lists {some(stated)}.")
    names = [*("background", "foreground")[: 2 - len(stated)], *stated]
    codes = background_code(tally), min(ids) if tally.kind == "colour" else 1
    tally.fold(dict.fromkeys(ids, codes[1]))
    if tally.kind == "colour":
        return ClassTable("objects", tuple(ClassEntry(name, None, unpack(code)) for name, code in zip(names, codes)))
    return ClassTable.of("objects", dict(zip(codes, names)))


def background_code(tally: Tally) -> int:
    """0, or where objects are painted on another colour, that."""
    return 0 if 0 in tally.pixels or tally.kind != "colour" else tally.pixels.most_common(1)[0][0]


def _is_known_to_number_objects(survey: Survey) -> bool:
    """A file for each object says so. So does a band for each, by being fewer in some masks than in others."""
    in_parts = [pair.label for pair in survey.pairs if isinstance(pair.label, MaskParts)]
    in_files = any(label.are_objects and not label.has_classes for label in in_parts)
    return in_files or len({fact.planes for fact in survey.facts} - {0}) > 1


def _seems_to_number_objects(survey: Survey, tally: Tally, ids: Set[int]) -> bool:
    """`ids` are the codes other than background and void."""
    if len(ids) < 2 or any(fact.parts is not None for fact in survey.facts):
        return False
    folders = survey.pairs[0].label.files[0].parts[-2:] if survey.pairs[0].label.files else ()
    is_called_so = not OBJECT_WORDS.isdisjoint(word for part in folders for word in words(part))
    if len(ids) < LEAST_HIGHEST_COUNT and not is_called_so:
        return False
    in_each = [own for fact in survey.facts if (own := ids & set(codes_of(fact, tally.kind).tolist()))]
    counts, highest = np.array([len(own) for own in in_each]), np.array([max(own) for own in in_each])
    from_one = np.mean(counts == highest) >= MOST
    are_counted = from_one and len(set(counts)) >= FEWEST_DIFFERENT_COUNTS
    # Cropping and clean-up remove some objects. Classes that are merely absent leave the highest id much as it is.
    vary_widely = highest.max() >= LEAST_HIGHEST_WITH_GAPS and np.quantile(highest, 0.25) <= 0.75 * highest.max()
    are_counted_with_gaps = vary_widely and np.mean(counts >= LEAST_SHARE_KEPT * highest) >= MOST
    are_one_off = len(ids) >= FEWEST_ONE_OFF_IDS and np.mean([tally.masks[code] == 1 for code in ids]) >= MOST
    are_crowded = len(ids) > FEWEST_CROWDED_IDS and np.median(counts) >= CROWD and counts.max() > 1.3 * counts.min()
    if not (is_called_so or are_counted or are_counted_with_gaps or are_one_off or are_crowded):
        return False
    whole, free = _how_they_lie(survey, tally, ids)
    return whole >= LEAST_SHARE_WHOLE and bool(free >= LEAST_SHARE_FREE or (from_one and counts.max() > CROWD))


def _how_they_lie(survey: Survey, tally: Tally, ids: Set[int]) -> tuple[float, float]:
    """In some masks, the share of ids that are nearly all in one piece, and of those that border the background."""
    from scipy import ndimage

    drawn = [index for index, fact in enumerate(survey.facts) if len(fact.values) > 1]
    sample, background = survey.part(drawn[:: 1 + len(drawn) // MASKS_LOOKED_AT]), background_code(tally)
    whole, free = [], []
    for pair, fact in zip(sample.pairs, sample.facts):
        mask = pair.read_mask(fact.shape)
        values, numbers = np.unique(mask.values, return_inverse=True)
        codes = as_codes(values, None if mask.palette is None else mask.palette[values], mask.kind, tally.kind)
        numbers = numbers.reshape(mask.values.shape)
        is_open = np.array([code == background or code not in ids for code in codes.tolist()])
        bordering = set(np.unique(numbers[ndimage.maximum_filter(is_open[numbers], 3)]).tolist())
        for number, box in enumerate(ndimage.find_objects(numbers + 1)):
            if not is_open[number]:
                pieces = np.bincount(ndimage.label(numbers[box] == number, np.ones((3, 3)))[0].ravel())[1:]
                whole.append(pieces.max() >= MOST * pieces.sum())
                free.append(number in bordering)
    return (float(np.mean(whole)), float(np.mean(free))) if whole else (0, 0)
