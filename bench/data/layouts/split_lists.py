"""Lists and tables that name the images of each split."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import yaml

from bench.core.errors import InputError, counted, some
from bench.core.spec import DataSpec
from bench.data.classfile import CLASS_FILE_NAMES
from bench.data.layouts.found import Found
from bench.data.layouts.listing import Listing
from bench.data.layouts.names import fold, folder_of, path_parts, split_in, stem_of, without_suffix, words
from bench.data.layouts.roles import NAME_MARK, bare_stem, read_folder
from bench.data.pairs import Pair
from bench.data.tables import DELIMITERS, TABLE_SUFFIXES, cells, read_rows, read_text, reason

LIST_SUFFIXES = (".txt", ".lst", *TABLE_SUFFIXES)
MAPPING_SUFFIXES = (".json", ".yaml", ".yml")
LIST_WORDS = {"aug", "list", "set", "split", "ids", "files", "names", "images", "pairs", "data"}
IMAGE_HEADINGS = ("image", "imagepath", "imagefile", "imagename", "imagefilename", "img", "imgpath", "images")
NAME_HEADINGS = (*IMAGE_HEADINGS, "filename", "file", "path", "imageid", "name", "id")
SPLIT_HEADINGS = ("split", "set", "subset", "partition", "phase")
DEEPEST_LIST = 3  # folders
LARGEST_MAPPING = 1 << 24  # bytes
MOST_OTHER_LISTS = 50
LINES_SAMPLED = 50
LONGEST_LINE = 4096


def apply_split_lists(found: Found, listing: Listing, spec: DataSpec) -> None:
    documents = [
        file for file in listing.documents(*LIST_SUFFIXES, *MAPPING_SUFFIXES) if file.count("/") < DEEPEST_LIST
    ]
    _Lists(found, listing, spec).apply(documents if found.split_lists is None else found.split_lists)


def stated_split(names: Iterable[str], spec: DataSpec) -> str | None:
    stated = {fold(name): split for name, split in spec.splits.items()}
    return next((stated[fold(name)] for name in names if fold(name) in stated), None)


def split_called(name: str, spec: DataSpec) -> str | None:
    return stated_split([name], spec) or split_in(name)


def named_lists(files: Iterable[str], spec: DataSpec) -> dict[str, str]:
    """The split of each file that is named like train.txt or test_public.csv."""
    splits = {file: split for file in files if (split := split_called(stem_of(file), spec))}

    def is_plain(file: str) -> bool:
        named = set(words(stem_of(file))) - LIST_WORDS
        return (len(named) == 1 and named != {"trainval"}) or bool(stated_split([stem_of(file)], spec))

    # Beside train.txt, such lists as trainval.txt and train_small.txt hold other selections, which add nothing.
    has_plain = {split for file, split in splits.items() if is_plain(file)}
    if "test" not in spec.splits.values():
        has_plain.discard("test")  # but test_hard.txt beside test.txt is held out as well
    return {file: split for file, split in splits.items() if is_plain(file) or split not in has_plain}


def lines_of(listing: Listing, file: str) -> list[str]:
    lines = (line.strip() for line in read_text(listing.root / file).splitlines())
    return [line for line in lines if line.strip(",;|") and not line.startswith("#")]


class _Lists:
    def __init__(self, found: Found, listing: Listing, spec: DataSpec) -> None:
        self.found, self.listing, self.spec = found, listing, spec
        self.by_name: dict[str, list[Pair]] = defaultdict(list)

    def apply(self, files: Sequence[str]) -> None:
        mappings = [file for file in files if file.lower().endswith(MAPPING_SUFFIXES) and "split" in fold(file)]
        files = [file for file in files if file.lower().endswith(LIST_SUFFIXES)]
        files = [file for file in files if file.rpartition("/")[2].lower() not in CLASS_FILE_NAMES]
        if not files and not mappings:
            return
        for pair in self.found.pairs:
            parts = without_suffix(pair.name).split("/")
            for start in range(len(parts)):
                self.by_name["/".join(parts[start:])].append(pair)
        names_of_their_own = set(self.by_name)
        for pair in self.found.pairs:  # a list may call 007_image.png just 7
            if (short := NAME_MARK.sub("", stem_of(pair.name)).lstrip("0") or "0") not in names_of_their_own:
                self.by_name[short].append(pair)
        in_folders = any(pair.split for pair in self.found.pairs)
        names = self._names_by_split(files, in_folders)
        if not in_folders:
            names |= {key: own for file in mappings for key, own in self._names_in_a_mapping(file).items()}
        listed = [replace(pair, split=split) for (file, split), own in names.items() for pair in self._pairs(own, file)]
        if not listed:
            if not in_folders:
                self._refuse_other_lists(files)
            return
        named = {pair.name for pair in listed}
        unlisted = [pair for pair in self.found.pairs if pair.name not in named]
        if unlisted and any(pair.split == "train" for pair in listed):
            self.found.notes.append(
                f"No split list names {counted(len(unlisted), 'pair')}, such as {unlisted[0].name}."
            )
            unlisted = []
        # An image in both trainval.txt and val.txt is simply for validation.
        held_out = {pair.name for pair in listed if pair.split != "train"}
        has_trainval = any("trainval" in words(stem_of(file)) for file, _ in names)
        training = sorted(stem_of(file) for file, split in names if split == "train")
        if len(training) > 1 and all(pair.name in held_out for pair in listed):
            raise InputError(
                f"The lists {some(training)} are folds, which between them hold out every image. Choose one and its "
                f"partner, as in --set data.splits.{training[0]}=train, or set data.own_splits = false."
            )
        listed = [pair for pair in listed if not (has_trainval and pair.split == "train" and pair.name in held_out)]
        self.found.pairs = [*{(pair.name, pair.split): pair for pair in listed}.values(), *unlisted]

    def _names_by_split(self, files: Sequence[str], in_folders: bool) -> dict[tuple[str, str], list[str]]:
        """By file and split. Where folders give splits, a list can still hold out images for a split without one."""
        have_folders = {read_folder(folder_of(path)).split for path in self.listing.images} if in_folders else set()
        skipped = have_folders | {pair.split for pair in self.found.pairs} | ({"train"} if in_folders else set())
        names = defaultdict(list)
        for file, split in named_lists(files, self.spec).items():
            if split not in skipped:
                names[file, split] = self._names_in(lines_of(self.listing, file))
        headings = {"name": NAME_HEADINGS, "split": SPLIT_HEADINGS}
        for file in (file for file in files if file.lower().endswith(TABLE_SUFFIXES)):
            rows = read_rows(self.listing.root / file, headings, lambda roles: len(roles) == 2) or []
            rows = rows if any(self._called(row["name"]) for row in rows) else []
            if any(split_called(row["split"], self.spec) for row in rows):
                names = defaultdict(list, {key: own for key, own in names.items() if key[0] != file})
                for row in rows:
                    if (stated := split_called(row["split"], self.spec)) and stated not in skipped:
                        names[file, stated].append(row["name"])
        return names

    def _names_in_a_mapping(self, file: str) -> dict[tuple[str, str], list[str]]:
        """Of a file such as splits.json, which gives each split a list."""
        if (self.listing.root / file).stat().st_size > LARGEST_MAPPING:
            return {}
        text = read_text(self.listing.root / file)
        try:
            mapping = json.loads(text) if file.lower().endswith(".json") else yaml.load(text, yaml.BaseLoader)
        except (ValueError, yaml.YAMLError, RecursionError) as error:
            raise InputError(f"Cannot read the splits in {file}: {reason(error)}") from None
        names = {}
        for key, listed in mapping.items() if isinstance(mapping, dict) else ():
            own = [str(name) for name in listed if isinstance(name, str | int)] if isinstance(listed, list) else []
            if (split := split_called(key, self.spec)) and own:
                if not any(map(self._called, own)):
                    raise InputError(
                        f"{file} lists '{own[0]}' for {key}, which is no image's name. Write the names there, or set "
                        "data.own_splits = false."
                    )
                names[f"{file} under {key}", split] = own
        return names

    def _called(self, written: str) -> list[Pair]:
        name = without_suffix("/".join(path_parts(written.strip("\"'"))))
        stem = name.rpartition("/")[2]
        spellings = name, stem, bare_stem(stem), stem.lstrip("0") or "0"
        return next((self.by_name[spelling] for spelling in spellings if stem and spelling in self.by_name), [])

    def _names_in(self, lines: list[str]) -> list[str]:
        """The column that names the most pairs, from its first such name on: above that are a title and a header."""

        def column(delimiter: str, index: int) -> Callable[[str], str]:
            return lambda line: "".join(cells(line[:LONGEST_LINE], delimiter)[index : index + 1])

        def fit(pick: Callable[[str], str]) -> tuple[int, int]:
            known = {name for name in map(pick, lines[:LINES_SAMPLED]) if self._called(name)}
            return len(known), sum(not name.isdecimal() for name in known)  # a table's row numbers can pass for names

        columns = [column(delimiter, index) for index in range(4) for delimiter in DELIMITERS + " "]
        names = list(map(max([str, *columns], key=fit), lines))
        if not any(map(self._called, names)):
            return []
        is_a_name = (self._called(name) or without_suffix(name) != fold(name) for name in names)
        return names[next(position for position, is_one in enumerate(is_a_name) if is_one) :]

    def _pairs(self, names: list[str], file: str) -> Iterable[Pair]:
        unpaired = {stem_of(problem.rpartition(":")[0]) for problem in self.found.problems}
        for name in names:
            pairs = self._called(name)
            if len(pairs) == 1:
                yield pairs[0]
            elif pairs:
                self.found.problems.append(f"{name}: listed in {file}, but {len(pairs)} images have that name")
            elif without_suffix("".join(path_parts(name)[-1:])) not in unpaired:
                self.found.problems.append(f"{name}: listed in {file}, but it has no image with a mask")

    def _refuse_other_lists(self, files: Sequence[str]) -> None:
        """A bare list of some of the images may well be a held-out set under a name of the user's own."""
        for file in files[:MOST_OTHER_LISTS]:
            text = (self.listing.root / file).read_text(encoding="utf-8-sig", errors="replace")
            lines = [line for line in text.splitlines() if line.strip()]
            pairs = [self._called(line) for line in lines]
            named = {own[0].name for own in pairs if len(own) == 1}
            is_a_list = all(pairs[1:]) and 1 < len(named) < len(self.found.pairs)
            if is_a_list and not re.search(r"fold|cv", stem_of(file)):
                raise unclear(f"{file} lists {counted(len(named), 'image')}", stem_of(file))


def unclear(finding: str, name: str) -> InputError:
    setting = f"data.splits.{name}" if re.fullmatch(r"[\w-]+", name) else None
    advice = [
        f"--set {setting}={split}" if setting else f"""--set 'data.splits={{"{name}" = "{split}"}}'"""
        for split in ("test", "train")
    ]
    return InputError(
        f"{finding}, and it is unclear whether '{name}' is held out. Say so with {advice[0]}, or else {advice[1]}. "
        "With --set data.own_splits=false, segbench splits all images itself."
    )
