"""The built-in sample: seeded football-like scenes, with a ball that is small and often absent."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from bench.core.files import replacing
from bench.data.images.geometry import Shape, resize_labels

NAME = "synthetic-football-1"  # change the number with the drawing, since the folder is reused
NAME_WITH_OBJECTS = "synthetic-players-1"
CLASSES = ("pitch", "crowd", "advertising", "team A", "team B", "ball")
COLOURS = ("#7fb77e", "#555566", "#f0e442", "#d55e00", "#0072b2", "#ffffff")
PITCH, CROWD, ADVERTISING, TEAM_A, TEAM_B, BALL = range(len(CLASSES))
SPLITS = {"train": 48, "val": 16, "test": 32}
SHAPE, SHAPE_WITH_OBJECTS = (64, 96), (128, 192)
OVERSAMPLING = 4
HEIGHT, WIDTH = SHAPE[0] * OVERSAMPLING, SHAPE[1] * OVERSAMPLING
KITS = {TEAM_A: (205, 50, 55), TEAM_B: (55, 85, 205)}


def ensure_sample(home: Path, with_objects: bool = False) -> Path:
    folder = home / (NAME_WITH_OBJECTS if with_objects else NAME)
    if not folder.exists():
        try:
            with replacing(folder) as scratch:
                (write_objects if with_objects else write_sample)(scratch, SPLITS)
        except OSError:
            if not folder.exists():  # otherwise another command just made it
                raise
    return folder


def write_sample(folder: Path, splits: dict[str, int], seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    for split, count in splits.items():
        for kind in ("images", "masks"):
            (folder / split / kind).mkdir(parents=True)
        for number in range(count):
            scene = _Scene(rng)
            image, segments = scene.paint(SHAPE)
            for kind, pixels in (("images", image), ("masks", np.array(scene.labels, np.uint8)[segments])):
                Image.fromarray(pixels).save(folder / split / kind / f"scene-{number:03}.png")
    rows = (f"{value},{name},{colour}\n" for value, (name, colour) in enumerate(zip(CLASSES, COLOURS)))
    (folder / "classes.csv").write_text("id,name,colour\n" + "".join(rows))


def write_objects(folder: Path, splits: dict[str, int], shape: Shape = SHAPE_WITH_OBJECTS) -> None:
    """In COCO's panoptic format, with the players and the ball as objects."""
    rng = np.random.default_rng(0)
    categories = [{"id": label, "name": name, "isthing": int(label >= TEAM_A)} for label, name in enumerate(CLASSES)]
    for split, count in splits.items():
        images, annotations = [], []
        for kind in (split, f"panoptic_{split}"):
            (folder / kind).mkdir(parents=True)
        for number in range(count):
            scene, name = _Scene(rng), f"scene-{number:03}.png"
            image, segments = scene.paint(shape)
            Image.fromarray(image).save(folder / split / name)
            ids_in_red = np.pad(segments[..., None] + 1, ((0, 0), (0, 0), (0, 2)))
            Image.fromarray(ids_in_red).save(folder / f"panoptic_{split}" / name)
            listed = [{"id": own + 1, "category_id": scene.labels[own]} for own in np.unique(segments).tolist()]
            images.append({"id": number, "file_name": name})
            annotations.append({"image_id": number, "file_name": name, "segments_info": listed})
        document = {"categories": categories, "images": images, "annotations": annotations}
        (folder / f"panoptic_{split}.json").write_text(json.dumps(document))


class _Scene:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.labels = [PITCH, CROWD, ADVERTISING]  # of each segment; every object adds one
        # The crowd wears the teams' colours too, so that colour alone does not give the class.
        shirts = np.array([*KITS.values(), (60, 55, 60), (90, 80, 75), (200, 190, 180), (40, 40, 45)])
        crowd = shirts[rng.integers(len(shirts), size=(HEIGHT // 7, WIDTH // 7))] * rng.uniform(0.5, 0.9)
        self.image = Image.fromarray(crowd.astype(np.uint8)).resize((WIDTH, HEIGHT), Image.Resampling.NEAREST)
        self.mask = Image.new("L", (WIDTH, HEIGHT), CROWD)
        self.horizon, self.slope = rng.uniform(0.12, 0.35) * HEIGHT, rng.uniform(-0.12, 0.12)

    def draw(self, shape: str, points: list[float], colour: tuple[int, ...], segment: int) -> None:
        getattr(ImageDraw.Draw(self.image), shape)(points, fill=colour)
        getattr(ImageDraw.Draw(self.mask), shape)(points, fill=segment)

    def new_object(self, label: int) -> int:
        self.labels.append(label)
        return len(self.labels) - 1

    def varied(self, colour: tuple[int, ...], spread: float) -> tuple[int, ...]:
        return tuple(np.clip(colour + self.rng.normal(0, spread, 3), 0, 255).astype(int).tolist())

    def band(self, left: float, right: float, top: float, bottom: float, colour: tuple[int, ...], label: int) -> None:
        corners = ((left, top), (right, top), (right, bottom), (left, bottom))
        points = [v for x, y in corners for v in (x, self.horizon + self.slope * (x - WIDTH / 2) + y)]
        self.draw("polygon", points, colour, label)

    def player(self, x: float, feet: float, team: int) -> None:
        unit = (0.16 + 0.24 * feet / HEIGHT) * HEIGHT / 10
        kit, own = self.varied(KITS[team], 22), self.new_object(team)
        self.draw("rectangle", [x - 1.4 * unit, feet - 4 * unit, x + 1.4 * unit, feet], self.varied(kit, 30), own)
        self.draw("ellipse", [x - 2.2 * unit, feet - 8.4 * unit, x + 2.2 * unit, feet - 2.8 * unit], kit, own)
        head = [x - unit, feet - 10 * unit, x + unit, feet - 8 * unit]
        self.draw("ellipse", head, self.varied((190, 140, 110), 25), own)

    def paint(self, shape: Shape) -> tuple[NDArray, NDArray]:
        """The image, and each pixel's segment."""
        rng = self.rng
        grass, boards = self.varied((60, 135, 60), 14), rng.uniform(20, 32)
        for stripe in range(8):
            shade = tuple(round(level * (0.88 if stripe % 2 else 1)) for level in grass)
            self.band(0, WIDTH, boards + 36 * stripe, 2 * HEIGHT, shade, PITCH)
        for left in range(0, WIDTH, 64):
            self.band(left, left + 64, 0, boards, tuple(rng.integers(60, 256, 3).tolist()), ADVERTISING)
        line = boards + rng.uniform(20, 140)
        self.band(0, WIDTH, line, line + 3, (225, 230, 225), PITCH)
        for feet in np.sort(rng.uniform(self.horizon + 70, HEIGHT, rng.integers(3, 8))):
            self.player(rng.uniform(0, WIDTH), feet, int(rng.choice(list(KITS))))
        if rng.random() < 0.6:
            x, y, radius = rng.uniform(12, WIDTH - 12), rng.uniform(0.6, 0.95) * HEIGHT, rng.uniform(8, 12)
            self.draw(
                "ellipse", [x - radius, y - radius, x + radius, y + radius], (245, 245, 240), self.new_object(BALL)
            )
        reduced = np.asarray(self.image.reduce(HEIGHT // shape[0]))
        pixels = reduced * rng.uniform(0.7, 1.15) + rng.normal(0, 7, (*shape, 3))
        return pixels.clip(0, 255).astype(np.uint8), resize_labels(np.asarray(self.mask), shape)
