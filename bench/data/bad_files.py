"""One message for all the files of a dataset that cannot be used, with advice that fits them."""

from pathlib import Path

from bench.core.errors import InputError, counted
from bench.data.facts import UNREADABLE_IMAGE
from bench.data.layouts.found import NO_IMAGE, NO_MASK

MOST_PROBLEMS_SHOWN = 40


class BadFiles(InputError):
    def __init__(self, root: Path, problems: list[str]) -> None:
        lines = problems[:MOST_PROBLEMS_SHOWN]
        if len(problems) > len(lines):
            lines.append(f"and {len(problems) - len(lines):,} more, which `check --json` lists")
        listed = "".join(f"  {line}\n" for line in lines)
        super().__init__(f"{counted(len(problems), 'problem')} in {root}:\n{listed}{_advice(problems)}")
        self.problems = problems


def _advice(problems: list[str]) -> str:
    """Skipping is offered only where it would lose no labels."""
    images, masks = ([p.removesuffix(end) for p in problems if p.endswith(end)] for end in (NO_MASK, NO_IMAGE))
    if images and masks:
        return (
            f"Images such as {images[0]} and masks such as {masks[0]} are left over. If they belong together, name "
            "them alike, or list all pairs in a manifest.csv with the columns image and mask."
        )
    if masks:
        return "Add those masks' images. If they are no masks, name the folder that is with --set data.masks=FOLDER."
    if all(problem.endswith(NO_MASK) or UNREADABLE_IMAGE in problem for problem in problems):
        return "Fix or remove these files, or go on without them with --set data.skip_bad_files=true."
    return "Fix these files."
