import re
import shutil
from html import unescape

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from scipy import stats
from support import without_torch

import bench
from bench.report import text
from bench.report.uncertainty import Scores, differences, level
from benchmarks.simulate_verdicts import GAP, SCENARIOS, simulate
from benchmarks.synthetic import write_results

NAMES = ["=1+1", "<script>alert(1)</script>", "a|b", "$\\frac$", "[x](http://y)", "**b** `c`", "写真"]


def test_the_report_needs_only_the_database(finished, tmp_path):
    (tmp_path / "studies").mkdir()
    shutil.copy(finished.database, tmp_path / "studies")
    without_torch(tmp_path, "report", "--study", "toy", "--data", "moved/data")
    for name in ("README.md", "results.csv", "history.csv", "summary.png", "predictions.png"):
        assert (tmp_path / "reports/toy-data" / name).read_bytes() == (finished.report / name).read_bytes()


def test_every_chart_is_linked_and_the_page_stands_alone(finished):
    markdown, page = ((finished.report / name).read_text() for name in ("README.md", "report.html"))
    charts = re.findall(r"!\[.*?\]\((.+?)\)", markdown)
    assert len(charts) == 10 and sorted(charts) == sorted(file.name for file in finished.report.glob("*.png"))
    assert re.findall(r'src="(.{10})', page) == ["data:image"] * 10
    best = finished.csv().groupby("model").val_dice.mean().idxmax()
    assert markdown.splitlines()[2].startswith(f"**Use `{best}`**") and "Gain over the shared rate" in markdown


def test_names_stay_text(tmp_path):
    write_results(tmp_path, {"a": 0.8, "b": 0.6}, seeds=1, images=12, names=NAMES)
    report = bench.load_results("made", out=tmp_path).write_report()
    page = report.with_name("report.html").read_text()
    cells = [unescape(cell) for cell in re.findall(r"<td>([^<]*)</td>", page)]
    assert set(NAMES) <= set(cells) and "<script" not in page and 'href="http' not in page
    assert pd.read_csv(report.with_name("class_iou.csv"))["class"].tolist() == ["'=1+1", *NAMES[1:]]
    assert "With one seed" in page


def test_names_that_no_font_has_get_a_key(tmp_path):
    unknown = "\U0010fffd"  # for private use
    write_results(tmp_path, {"a": 0.8}, seeds=1, images=4, names=["Ωμέγα", unknown, "\x1b[2J"])
    markdown = bench.load_results("made", out=tmp_path).write_report().read_text()
    assert f"the charts number them: class 2 is {unknown}.\n" in markdown and "\x1b" not in markdown


@given(st.text("ab1 .:;\\`*_[]()<>|&~$#!-+=", min_size=1).map(str.strip).filter(bool))
def test_escaped_text_renders_as_itself(name):
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text.table([{"h": text.escaped(name)}]))
    assert unescape(re.search(r"<td>([^<]*)</td>", html)[1]) == name


def test_the_verdict_follows_validation_and_names_ties_and_the_cheapest(tmp_path):
    write_results(tmp_path, {"cheap": 0.8, "weak": 0.4, "chosen": 0.8}, seeds=3, images=40, names=list("abc"))
    verdict = bench.load_results("made", out=tmp_path).verdict
    assert verdict.startswith("Use chosen") and "cheap cannot be told apart" in verdict
    assert "cheapest of these to run is cheap" in verdict and "weak is worse" in verdict and "one seed" not in verdict


def test_times_from_different_devices_are_marked(finished, tmp_path):
    project = finished.copy(tmp_path / "copy")
    project.sql("""UPDATE bench_runs SET devices = '["Other GPU"]' WHERE id LIKE 'wide%'""")
    markdown = bench.load_results("toy", out=project.folder).write_report().read_text()
    assert re.search(r"`wide` .* s \(b\)", markdown) and "(b) Other GPU" in markdown


def of_means(per_image):
    """Scores that are plain means over images, for which the intervals are textbook ones."""
    rows = [np.append(row.mean(), (row.sum() - row) / (len(row) - 1)) for row in np.atleast_2d(per_image)]
    return Scores({(seed, 0): row for seed, row in enumerate(rows)})


def test_intervals_reduce_to_students_t():
    first, second = np.random.default_rng(0).random((2, 15))
    over_images = differences({"a": of_means(first), "b": of_means(second)})["a", "b"]
    assert (over_images.low, over_images.high) == pytest.approx(stats.ttest_rel(first, second).confidence_interval())
    over_seeds = level(of_means(np.repeat(first[:3, None], 9, axis=1)))
    assert (over_seeds.low, over_seeds.high) == pytest.approx(stats.ttest_1samp(first[:3], 0).confidence_interval())


@pytest.mark.parametrize("scenario", [SCENARIOS[1], SCENARIOS[3]], ids=lambda scenario: scenario.title)
def test_simulated_verdicts_are_honest(scenario):
    equal = simulate(scenario, 0, 400)
    assert equal["winner"] <= 0.05 and equal["any_beaten"] <= 0.05 and 0.93 <= equal["coverage"] <= 0.98
    assert simulate(scenario, 4 * GAP, 50)["gap_found"] > 0.8
