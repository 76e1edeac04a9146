"""Ids by content, which stay the same when a default changes or a field is added."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel

# What a field is when an id or stored JSON does not mention it: how format 1 behaved. Never edit a value here.
# A new field gets the value that gives the behaviour from before it existed. Its default is free to differ.
FORMAT_1: dict[str, dict[str, Any]] = {
    "Recipe": {
        "epochs": 150,
        "batch_size": 8,
        "lr": 1e-3,
        "weight_decay": 1e-4,
        "loss": "focal_dice",
        "focal_gamma": 2.0,
        "class_weight_power": 0.0,
        "scoring_lr_factor": 1.0,
        "encoder_lr_factor": 1.0,
        "patience": 15,
        "plateau_factor": 0.5,
        "plateau_patience": 5,
        "flip": "horizontal",
        "scale": [0.9, 1.15],
        "average_weights": True,
        "crop_size": None,
        "rare_share": 0.33,
        "epoch_images": None,
        "first_images": None,
        "validation_images": None,
        "loss_stride": 1,
        "select_by": None,
        "fit_threshold": False,
    },
    "ModelSpec": {
        "encoder": None,
        "pretrained": False,
        "options": {},
        "size_multiple": None,
        "source_digest": None,
        "inputs_digest": None,
        "start_digest": None,
        "revision": 1,
    },
    "RunSpec": {
        "seed": 0,
        "fold": 0,
        "trial": None,
        "shrink": 1,
        "validation_size": None,
        "size": None,
        "init": None,
        "refit": None,
        "task": "semantic",
        "revision": 1,
    },
    "Encoding": {"things": []},
    # These are stored with all their fields and are in no id, so only fields that format 1 lacked are needed.
    "Study": {
        "task": "semantic",
        "entry": {},
        "race": False,
        "budget": None,
        "feature_cache_gb": 4.0,
        "compare_by": None,
        "final": False,
        "init": None,
    },
    "Search": {"fewest_steps": 0},
    "DataSpec": {
        "manifest": None,
        "region": None,
        "bands": [],
        "object_ids": None,
        "things": [],
        "stuff": [],
        "splits": {},
        "own_splits": True,
        "crop_scale": 1.0,
        "pixel_size": None,
        "pixel_unit": "units",
        "tolerance": None,
    },
    "ModelCard": {
        "task": "semantic",
        "bands": None,
        "region": None,
        "objects": None,
        "has_threshold": False,
        "provenance": None,
    },
}


def essentials(model: BaseModel) -> dict[str, Any]:
    """The fields that differ from format 1's, as JSON."""
    unsaid = FORMAT_1.get(type(model).__name__, {})
    fields = {}
    for name, value in model.model_dump(mode="json").items():
        inner = getattr(model, name)
        if isinstance(inner, BaseModel):
            fields[name] = essentials(inner)
        elif name not in unsaid or value != unsaid[name]:
            fields[name] = value
    return fields


def digest(*parts: Any, **since_format_1: Any) -> str:
    """A short id for content: equal parts give equal ids, on any machine.

    A keyword is a part that format 1 lacked. Passing None leaves it out, and so keeps format 1's id.
    """
    added = {name: value for name, value in since_format_1.items() if value is not None}
    text = json.dumps([*parts, added] if added else parts, sort_keys=True, default=essentials)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def if_revised(revision: int) -> int | None:
    """A revision number as a keyword of `digest`."""
    return revision if revision > 1 else None
