"""Small datasets and projects for the tests."""

import io
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import time
import tomllib
import urllib.request
from contextlib import chdir, closing, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import tifffile
from PIL import Image

import bench
from bench.cli import main
from bench.core.spec import DataSpec, Encoding, LabelClass, ModelCard
from bench.data.dataset import read_dataset
from bench.data.synthetic import write_sample
from bench.study.options import Options
from bench.tasks import TASKS

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests/fixtures"
SEMANTIC = TASKS["semantic"]
COMMAND = [sys.executable, str(ROOT / "run_bench.py")]
STUDY = """
models = ["narrow", "wide"]
seeds = 1
[data]
path = "data"
size = "32x48"
[recipe]
epochs = 3
batch_size = 4
lr = 0.02
[search]
model = "narrow"
trials = 0
epochs = 4
lr = [1e-4, 1e-1]
startup_trials = 2
warmup_epochs = 1
fewest_steps = 0
model_trials = 3
model_epochs = 2
[model.narrow]
architecture = "toys:Toy"
options = { width = 4 }
[model.wide]
architecture = "toys:Toy"
options = { width = 16 }
"""


def former_settings():
    """The tables that the changelog gives for bringing back format 1's recipe, by dotted key."""
    tables = tomllib.loads(re.search(r"```toml\n(.*?)```", (ROOT / "CHANGELOG.md").read_text(), re.DOTALL)[1])
    return {f"{name}.{key}": value for name, table in tables.items() for key, value in table.items()}


def _in_this_process(words, cwd):
    with (
        chdir(cwd or "."),
        mock.patch.object(sys, "path", list(sys.path)),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as errors,
    ):
        return subprocess.CompletedProcess(words, main(words), out.getvalue(), errors.getvalue())


def segbench(*words, cwd=None, expect=0, env=None):
    """The command line. It gets a process of its own, which takes seconds to start, only if `env` is given."""
    words = list(map(str, words))
    if env is None:
        done = _in_this_process(words, cwd)
    else:
        env = os.environ | env
        done = subprocess.run([*COMMAND, *words], cwd=cwd, env=env, capture_output=True, text=True, timeout=240)
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def without_torch(folder, *words):
    """Run a command in a process that fails if it imports torch."""
    code = "import sys; sys.modules['torch'] = None; from bench.cli import main; sys.exit(main(sys.argv[1:]))"
    done = subprocess.run([sys.executable, "-c", code, *map(str, words)], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@contextmanager
def dashboard(folder, *words):
    """Yields a function that fetches a path from a running dashboard."""
    command = [*COMMAND, "dashboard", "--port", "0", *words]
    server = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)

    def get(path):
        content = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url + path).read()
        return json.loads(content) if path.startswith("api/") else content

    try:
        url = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
        yield get
    finally:
        server.terminate()
    assert server.wait() == 130


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


class ToyProject:
    FULL = ("--trials", 6, "--seeds", 2)

    def __init__(self, folder, fresh=True):
        self.folder, self.report, self.database = folder, folder / "reports/toy-data", folder / "studies/bench.db"
        if fresh:
            write_sample(folder / "data", {"train": 12, "val": 4, "test": 6})
            shutil.copy(ROOT / "tests/toys.py", folder)
            (folder / "toy.toml").write_text(STUDY)

    def copy(self, folder):
        shutil.copytree(self.folder, folder)
        return ToyProject(folder, fresh=False)

    def add(self, text):
        with (self.folder / "toy.toml").open("a") as file:
            file.write(text + "\n")

    def add_model(self, name, options):
        self.add(f'[model.{name}]\narchitecture = "toys:Toy"\noptions = {{ {options} }}')

    def study(self, **options):
        """Through the Python interface, which spares the command's start-up."""
        return bench.run_study(self.folder / "toy.toml", out=self.folder, quiet=True, **options)

    @contextmanager
    def context(self, **options):
        from bench.study.launch import open_study

        with open_study(Options(self.folder / "toy.toml", out=self.folder, quiet=True, **options)) as context:
            yield context

    @property
    def markdown(self):
        return (self.report / "README.md").read_text()

    def run(self, *words, expect=0, env=None):
        return segbench("--study", "toy.toml", *words, cwd=self.folder, expect=expect, env=env)

    def start(self, *words):
        command = [*COMMAND, "--study", "toy.toml", *map(str, words)]
        return subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def csv(self, name="results"):
        return pd.read_csv(self.report / f"{name}.csv")

    def sql(self, query):
        if not self.database.exists():
            return []
        with closing(sqlite3.connect(self.database, timeout=60)) as db, db:
            try:
                return db.execute(query).fetchall()
            except sqlite3.OperationalError as error:
                assert "no such table" in str(error)
                return []

    def outcome(self):
        """All that a study computed, without its timings."""
        epochs = self.sql("SELECT run, epoch, train_loss, val_loss, score, lr FROM bench_epochs ORDER BY 1, 2")
        return epochs, self.csv()[["run", "status", "test_miou"]].fillna(-1).to_dict("records")


def save(file, pixels, **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(file, **options)


def save_tiff(file, pixels, **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(file, pixels, **options)


def write_text(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(content if isinstance(content, str) else json.dumps(content))


def scene(seed, shape=(96, 128)):
    """Smooth, unlike `photo`, so that it survives resizing and compression."""
    return Image.fromarray(photo(seed, (6, 8))).resize(shape[::-1], Image.Resampling.BICUBIC)


def squares(values, seed=0, shape=(24, 32), dtype=np.uint8):
    """A separate square of 16 pixels for each value, on 0."""
    mask, across = np.zeros(shape, dtype), shape[1] // 6
    for value, cell in zip(values, np.random.default_rng(seed).permutation(shape[0] // 6 * across)):
        top, left = 1 + 6 * (cell // across), 1 + 6 * (cell % across)
        mask[top : top + 4, left : left + 4] = value
    return mask


def pixels_by_class(dataset):
    """With void under None."""
    counts = dict(zip([*dataset.reader.encoding.names, None], dataset.pixels.sum(0).tolist()))
    return {name: count for name, count in counts.items() if name or count}


def splits_of(dataset):
    return {sample.pair.title: sample.split for sample in dataset.samples}


def photo(seed, shape=(24, 32)):
    return np.random.default_rng(seed).integers(256, size=(*shape, 3), dtype=np.uint8)


def stripes(values, shape=(24, 32), dtype=np.uint8):
    """Equal vertical stripes of the given ids or colours."""
    columns = np.array(values, dtype)[np.arange(shape[1]) * len(values) // shape[1]]
    return np.ascontiguousarray(np.broadcast_to(columns, (shape[0], *columns.shape)))


def palette_image(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


def write_pairs(root, masks, suffix=".png", first=0, **options):
    for number, mask in enumerate(masks, first):
        shape = mask.size[::-1] if isinstance(mask, Image.Image) else mask.shape[:2]
        save(root / f"images/{number}.png", photo(number, shape))
        save(root / f"masks/{number}{suffix}", mask, **options)
    return root


def read(root, **settings):
    return read_dataset(root, DataSpec(**settings), SEMANTIC.read_labels)


def labels_of(dataset, stem="0"):
    sample = next(sample for sample in dataset.samples if sample.pair.image.file.stem == stem)
    return dataset.reader.read(sample.pair, sample.shape)


def card_for(model, classes=3, size=(32, 32), kind="grey", **more):
    labels = [LabelClass(name=f"c{i}", code=10 * i, colour=(40 * i % 256, 0, 255)) for i in range(classes)]
    return ModelCard(name="model", model=model, encoding=Encoding(kind=kind, classes=labels), size=size, **more)
