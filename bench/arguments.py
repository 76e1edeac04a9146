"""The command line's grammar. It imports nothing slow, so that help and mistakes are answered at once."""

import argparse
import os
import re
from collections.abc import Sequence
from typing import NoReturn

from bench.errors import InputError, unknown

COMMANDS = {
    "check": "show how a dataset reads, and what would spoil a comparison",
    "report": "write a study's report again, from the database alone",
    "dashboard": "browse trials and runs in optuna-dashboard",
    "status": "list what is done, running and left",
    "clean": "delete superseded checkpoints",
    "models": "list the models that a study can name",
    "predict": "write label masks for images",
    "score": "score a folder of predicted masks",
    "export": "write a checkpoint as ONNX",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        message = re.sub(r"(://[^:/\s]*:)\S+@", r"\1***@", message)  # it may quote a storage URL
        raise InputError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def _reading(parser: argparse._ActionsContainer) -> None:
    add = parser.add_argument
    add("--ignore", metavar="LABEL", action="append", default=[], help="an id, name or R,G,B to leave out; repeatable")
    add("--set", metavar="KEY=VALUE", action="append", default=[], help="any key of the study file; repeatable")


def _project(parser: argparse._ActionsContainer) -> None:
    add = parser.add_argument
    add("--out", metavar="DIR", default=".", help="the folder of studies/ and reports/ (default: this one)")
    add(
        "--storage",
        metavar="URL",
        default=os.environ.get("SEGBENCH_STORAGE"),
        help="a PostgreSQL database in place of studies/bench.db; also SEGBENCH_STORAGE",
    )


def _study_parser() -> _Parser:
    parser = _Parser(
        prog="segbench",
        usage="segbench --study NAME [--data PATH] [options]\n       segbench COMMAND [--help]",
        description="Tune, train and compare segmentation models. Repeat a command to carry on where it stopped.",
        epilog="commands:\n" + "".join(f"  {name:<11}{purpose}\n" for name, purpose in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    what = parser.add_argument_group("what to compare")
    what.add_argument("--study", metavar="NAME", required=True, help="a built-in study, such as unet, or a .toml file")
    what.add_argument("--data", metavar="PATH", help="your dataset; without it, a synthetic demo runs")
    what.add_argument("--models", metavar="A,B", help="train only these; the report keeps every finished model")
    what.add_argument("--rerun", action="store_true", help="train them again; earlier attempts are kept")
    what.add_argument("--weights", metavar="DIR", help="a folder of pretrained weights, in place of the hub")
    _reading(what)
    add = parser.add_argument_group("budget and recipe").add_argument
    add("--trials", metavar="N", type=int, help="trials of the search; 0 skips all tuning and uses --lr")
    add("--epochs", metavar="N", type=int, help="the most epochs of a run; caps trials too")
    add("--seeds", metavar="N", type=int, help="runs of each model")
    add("--lr", metavar="X", type=float, help="the learning rate, with --trials 0")
    add("--size", metavar="HxW", help="the working size")
    add("--batch-size", metavar="N", type=int, help="images in a step")
    add("--shared-params", action="store_true", help="give every model the fast model's best settings")
    where = parser.add_argument_group("where it runs")
    where.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    where.add_argument("--workers", metavar="N", type=int, help="jobs at once (default: one for each GPU)")
    where.add_argument("--ray", metavar="ADDRESS", help="run the jobs on this Ray cluster")
    _project(where)
    where.add_argument("--plan", action="store_true", help="print the work, with estimated time and disk, and stop")
    return parser


def _command_parser(command: str) -> _Parser:
    parser = _Parser(prog=f"segbench {command}", description=COMMANDS[command].capitalize(), allow_abbrev=False)
    add = parser.add_argument
    if command in ("report", "dashboard", "status", "clean"):
        _project(parser)
    if command in ("predict", "export"):
        add("checkpoint", help="a best.safetensors, as listed in results.csv")
        add("--trust-code", action="store_true", help="allow importing the module:function that the checkpoint names")
    if command in ("check", "score"):
        _reading(parser)
        add("--study", metavar="NAME", help="read labels as this study's [data] table says")
        add("--json", action="store_true", help="print JSON")
    match command:
        case "check":
            add("data", metavar="PATH", help="the dataset's folder")
            add("--out", metavar="DIR", default=".", help="the contact sheet goes to reports/ in this folder")
        case "report":
            add("--study", metavar="NAME", required=True, help="the study's name")
            add("--data", metavar="PATH", help="which dataset's results (default: the latest)")
        case "dashboard":
            add("--port", metavar="N", type=int, default=8080, help="on 127.0.0.1 (default: 8080)")
        case "clean":
            add("--yes", action="store_true", help="delete without asking")
        case "models":
            add("--study", metavar="NAME", help="include the models that this study defines")
            add(
                "--encoders",
                metavar="TEXT",
                nargs="?",
                const="",
                help="list smp's and timm's encoders with this in their name",
            )
        case "predict":
            add("source", metavar="FILE_OR_FOLDER", help="the images")
            add("--out", metavar="DIR", required=True, help="where the masks go")
            add("--overlays", action="store_true", help="also write each image with its labels on top")
            add("--tile", action="store_true", help="tile a mosaic at the training scale, instead of shrinking it")
            add("--device", default="auto", help="auto, cpu, cuda or cuda:N")
        case "score":
            add("predicted", metavar="PREDICTED_FOLDER")
            add("true", metavar="TRUE_FOLDER")
        case "export":
            add("--out", metavar="FILE.onnx", required=True, help="the file to write")
    return parser


def parse(words: Sequence[str]) -> tuple[str, dict]:
    """The command, which is 'study' when none is named, and its options."""
    if not words or words[0].startswith("-"):
        return "study", vars(_study_parser().parse_args(words or ["--help"]))
    if words[0] not in COMMANDS:
        raise InputError(f"{unknown('command', words[0], COMMANDS)} To run a study, use --study NAME.")
    return words[0], vars(_command_parser(words[0]).parse_args(words[1:]))
