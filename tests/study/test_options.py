import shlex
from dataclasses import replace

from bench.cli import arguments
from bench.study.command import command_for
from bench.study.file import parse_setting
from bench.study.options import OPTIONS, Group, Options


def test_the_reports_command_gives_back_every_option_that_decides_results():
    values = {"data": "my data", "models": "a,b", "weights": "w", "ignore": ["11", "0,0,0"], "shared_params": True}
    values |= {"trials": 0, "epochs": 2, "seeds": 4, "lr": 0.01, "size": "32x48", "batch_size": 3, "budget": "1h30m"}
    values |= {"task": "instance", "init": "m.safetensors", "final": True, "fit_threshold": True}
    values["settings"] = {"recipe.scale": [1, 2], "entry.e": {"model": "it's"}}
    deciding = {name for name, option in OPTIONS.items() if option.flag.group is not Group.WHERE}
    assert deciding == {*values, "study", "rerun"}
    options = Options("unet", **values)
    command = command_for(replace(options, rerun=True, out="elsewhere", storage="postgresql://a:secret@host/b"))
    parsed = arguments.parse(shlex.split(command)[1:])[1]
    assert not parsed.pop("plan")
    assert Options(**parsed | {"settings": dict(map(parse_setting, parsed["settings"]))}) == options
