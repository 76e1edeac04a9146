"""The command line's grammar. It imports nothing slow, so that help and mistakes are answered at once."""

import argparse
import os
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from bench.core.errors import InputError, unknown
from bench.study.options import OPTIONS, Group, Option

STUDY = "study"  # the command that runs when none is named
USAGE = """segbench --data PATH [--budget TIME] [options]    the best model in that time
       segbench --study NAME [--data PATH] [options]     a fair comparison
       segbench COMMAND [--help]"""
COMMANDS = {
    "check": "show how a dataset reads, and what would spoil a comparison",
    "report": "write a study's report again, from the database alone",
    "dashboard": "browse trials and runs in optuna-dashboard",
    "status": "list what is done, running and left",
    "clean": "delete superseded checkpoints",
    "models": "list the models that a study can name",
    "predict": "write masks of classes or objects for images",
    "score": "score a folder of predictions",
    "evaluate": "score a checkpoint on a labelled folder",
    "export": "write a checkpoint as ONNX",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        message = re.sub(r"(://[^:/\s]*:)\S+@", r"\1***@", message)  # it may quote a storage URL
        raise InputError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def _add_option(parser: argparse._ActionsContainer, option: Option) -> None:
    flag = option.flag
    how: dict[str, Any] = {"metavar": flag.metavar, "type": flag.type}
    if flag.metavar is None:
        how = {"action": "store_true"}
    elif flag.repeatable:
        how |= {"action": "append", "default": []}
    else:
        how["default"] = os.environ.get(flag.variable, option.default) if flag.variable else option.default
    parser.add_argument(option.spelling, dest=option.name, help=flag.help, **how)


def _study_parser() -> _Parser:
    parser = _Parser(
        prog="segbench",
        usage=USAGE,
        description="Tune, train and compare segmentation models. Repeat a command to carry on where it stopped.",
        epilog="commands:\n" + "".join(f"  {name:<11}{purpose}\n" for name, purpose in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    groups = {group: parser.add_argument_group(group.value) for group in Group}
    for option in OPTIONS.values():
        _add_option(groups[option.flag.group], option)
    groups[Group.WHERE].add_argument(
        "--plan", action="store_true", help="print the work, with estimated time and disk, and stop"
    )
    return parser


def _command_parser(command: str) -> _Parser:
    parser = _Parser(prog=f"segbench {command}", description=COMMANDS[command].capitalize(), allow_abbrev=False)
    add = parser.add_argument

    def as_for_a_study(*names: str) -> None:
        for name in names:
            _add_option(parser, OPTIONS[name])

    if command in ("report", "dashboard", "status", "clean"):
        as_for_a_study("out", "storage")
    if command in ("predict", "evaluate", "export"):
        add("checkpoint", help="a best.safetensors, as listed in results.csv")
        add("--trust-code", action="store_true", help="allow importing the module:function that the checkpoint names")
    if command in ("check", "score", "evaluate"):
        as_for_a_study("device" if command == "evaluate" else "task", "ignore", "settings")
        add("--study", metavar="NAME", help="read labels as this study's [data] table says")
        add("--json", action="store_true", dest="as_json", help="print JSON")
    match command:
        case "check":
            add("data", metavar="PATH", help="the dataset's folder")
            add(
                "--out",
                metavar="DIR",
                default=".",
                help="the project, which gets the contact sheet and keeps the splits",
            )
        case "report":
            add("--study", metavar="NAME", default="auto", help="the study's name (default: auto)")
            add("--data", metavar="PATH", help="which dataset's results (default: the latest)")
        case "dashboard":
            add("--port", metavar="N", type=int, default=8080, help="on 127.0.0.1 (default: 8080)")
        case "clean":
            add("--yes", action="store_true", help="delete without asking")
        case "models":
            add("--study", metavar="NAME", help="include the models and entries that this study defines")
            encoders = "list smp's and timm's encoders with this in their name"
            add("--encoders", metavar="TEXT", nargs="?", const="", help=encoders)
        case "predict":
            add("source", metavar="FILE_OR_FOLDER", help="the images")
            add("--out", metavar="DIR", required=True, help="where the masks go")
            add("--overlays", action="store_true", help="also write each image with its labels on top")
            add("--probabilities", action="store_true", help="also write each class's probability, as a TIFF")
            add("--ids", action="store_true", help="number the classes from 0, in place of the dataset's own values")
            average = "average with this checkpoint, such as another seed's; repeatable"
            add("--with", metavar="CHECKPOINT", dest="others", action="append", default=[], help=average)
            flips = "average over mirrored views: horizontal (the default) or both"
            add("--flips", metavar="WAYS", nargs="?", const=True, default=False, help=flips)
            tile = "tile a mosaic at the training scale, instead of shrinking it; a model of objects finds out itself"
            add("--tile", action=argparse.BooleanOptionalAction, help=tile)
            add("--region", metavar="PATH", help="a mask of the pixels that count, or a folder with one for each image")
            as_for_a_study("device")
        case "evaluate":
            add("data", metavar="PATH", help="the labelled folder")
        case "score":
            add("predicted", metavar="PREDICTED_FOLDER")
            add("true", metavar="TRUE_FOLDER")
        case "export":
            add("--out", metavar="FILE.onnx", required=True, help="the file to write")
    return parser


def parse(words: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command and its options."""
    if not words or words[0].startswith("-"):
        return STUDY, vars(_study_parser().parse_args(words or ["--help"]))
    if words[0] not in COMMANDS:
        raise InputError(f"{unknown('command', words[0], COMMANDS)} To train, use --data PATH or --study NAME.")
    return words[0], vars(_command_parser(words[0]).parse_args(words[1:]))
