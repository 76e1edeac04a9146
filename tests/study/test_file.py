"""Study files, and the entries in them."""

import pytest
from support import STUDY

from bench.core.errors import InputError
from bench.store.project import Project
from bench.study import file as studyfile


@pytest.mark.parametrize("file", sorted(studyfile.BUILT_IN_STUDIES.glob("*.toml")), ids=lambda file: file.stem)
def test_built_in_studies_load_with_the_full_budget(file, tmp_path):
    assert studyfile.find_study(file.stem.upper(), Project.at(tmp_path)) == file
    study = studyfile.load_study(file, {"data.path": "anywhere"}).spec
    assert (study.search.trials, study.search.epochs, study.recipe.epochs, study.seeds) == (30, 20, 150, 3)
    own_search = study.search.model_trials * study.search.model_epochs
    assert own_search <= (own_search + study.seeds * study.recipe.epochs) / 3


def load(folder, text):
    (folder / "s.toml").write_bytes(text.encode())
    return studyfile.load_study(folder / "s.toml", {}).spec


@pytest.mark.parametrize(
    "habit",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "# My study\n\n" + text.replace("\n", "\n\n"),
        lambda text: (
            text.replace("[recipe]", "[Recipe]").replace("batch_size", "Batch-Size").replace('"wide"]', '"WIDE"]')
        ),
    ],
)
def test_study_files_as_people_save_them(tmp_path, habit):
    assert load(tmp_path, habit(STUDY)) == load(tmp_path, STUDY)


@pytest.mark.parametrize("text", ["My study" + STUDY, STUDY.replace("0.02", "0,02"), STUDY.replace(", ", "; ")])
def test_broken_toml_names_the_line(tmp_path, text):
    with pytest.raises(InputError, match=r"s\.toml is not valid TOML.*line \d+"):
        load(tmp_path, text)


def test_entries_join_the_comparison_in_any_spelling(tmp_path):
    clean = load(tmp_path, STUDY + '[entry.Big]\nmodel = "wide"\nsize = "64x96"\nrecipe = { loss = "cross_entropy" }')
    typed = STUDY + '[Entry.Big]\nModel = "wide"\nSize = "64 × 96"\nRecipe = { Loss = "Cross-Entropy" }'
    assert load(tmp_path, typed) == clean and clean.models == ("narrow", "wide", "Big")
    assert load(tmp_path, 'data.path = "."\nentry.only.model = "UNet"').models == ("only",)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('{ model = "wid" }', "Did you mean 'wide'"),
        ('{ model = "wide", loss = "cross_entropy" }', "did you mean 'entry.e.recipe.loss'"),
        ('{ model = "wide", recipe = { size = 64 } }', "did you mean 'entry.e.size'"),
        ('{ model = "wide", recipe = { epochs = 0 } }', "entry.e.recipe.epochs = 0"),
        ("{ size = 64 }", "'entry.e.model' is missing"),
    ],
)
def test_mistakes_in_an_entry_are_named(tmp_path, entry, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, f"{STUDY}[entry]\ne = {entry}")


def test_the_epochs_option_caps_an_entrys_own(tmp_path):
    entries = '[entry]\nlong = { model = "wide", recipe.epochs = 50 }\nshort = { model = "wide", recipe.epochs = 2 }'
    load(tmp_path, STUDY + entries)
    study = studyfile.load_study(tmp_path / "s.toml", {}, epochs=5)
    assert [study.entries[name].recipe for name in ("long", "short")] == [{"epochs": 5}, {"epochs": 2}]


def test_the_batch_is_smaller_on_a_small_dataset_unless_it_is_stated(toy, monkeypatch):
    def batch_size(**options):
        with toy.context(**options) as context:
            return context.settings.recipe.batch_size

    file = toy.folder / "toy.toml"
    file.write_text(file.read_text().replace("batch_size = 4", ""))
    assert (batch_size(), batch_size(batch_size=8)) == (4, 8)
    monkeypatch.setattr("bench.study.launch.SMALL_DATASET", 13)
    assert (batch_size(), batch_size(settings={"data.crop": True})) == (4, 8)  # 12 images, or 48 crops
