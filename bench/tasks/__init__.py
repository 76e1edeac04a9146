"""The kinds of segmentation. All that depends on the kind is reached through a `Task`."""

from bench.tasks.base import Task
from bench.tasks.objects.task import Instance, Panoptic
from bench.tasks.semantic.task import Semantic

TASKS: dict[str, Task] = {"semantic": Semantic(), "instance": Instance(), "panoptic": Panoptic()}
