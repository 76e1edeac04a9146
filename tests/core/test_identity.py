"""Ids stay put when a default changes, and move when the code does."""

import shutil

import pytest
from support import FIXTURES

from bench.core import revisions
from bench.core.identity import FORMAT_1, digest
from bench.core.spec import ModelSpec, Recipe, RunSpec
from bench.models.build import ON_TIMM, ON_VGG, PLAIN
from bench.store.history import Store
from bench.store.project import Project
from bench.study import stages
from bench.train.stored_model import load_model


@pytest.mark.parametrize("kind", [Recipe, ModelSpec, RunSpec])
def test_every_field_of_an_id_with_a_default_has_a_format_1_value(kind):
    assert FORMAT_1[kind.__name__].keys() == {name for name, f in kind.model_fields.items() if not f.is_required()}


def test_every_field_that_format_1_did_not_store_has_a_format_1_value(tmp_path):
    shutil.copytree(FIXTURES / "format-1/studies", tmp_path / "studies")
    project = Project.at(tmp_path)
    settings = Store(project).comparisons()[0].settings
    card = load_model(project.checkpoint("tiny-919dc4d2bbcb"))[1]
    for stored in (settings, settings.data, settings.search, card):
        assert stored.model_fields_set == type(stored).model_fields.keys()


def test_a_changed_default_changes_no_id_and_no_stored_setting(monkeypatch):
    old_recipe = Recipe.from_stored({})
    before = digest(old_recipe)
    with monkeypatch.context() as patch:
        patch.setattr(Recipe.model_fields["patience"], "default", 99)
        Recipe.model_rebuild(force=True)
        assert Recipe().patience == 99 and digest(Recipe()) != before
        assert Recipe.from_stored({}) == old_recipe and digest(Recipe.from_stored({})) == before
    Recipe.model_rebuild(force=True)


def ids(toy):
    with toy.context(models="unet_small,wide", trials=2) as context:
        shared, *_ = stages.walk(context)
        runs = {
            name: context.benchmark_spec(entry, context.settings.recipe).key for name, entry in context.entries.items()
        }
        return runs | {
            "comparison": context.comparison_id,
            "search": shared.search.name,
            "cache": context.data.cache.folder,
        }


@pytest.mark.parametrize(
    ("revision", "moved"),
    [
        ("DECODING", "unet_small wide comparison search cache"),
        ("TRAINING", "unet_small wide comparison search"),
        ("SEARCH", "search"),
        ("OTHER_ARCHITECTURES", "wide search"),
        ("ARCHITECTURES", "unet_small"),
    ],
)
def test_a_revision_moves_the_ids_that_depend_on_it(toy, monkeypatch, revision, moved):
    before = ids(toy)
    monkeypatch.setattr(revisions, revision, {"classic_unet": 99} if revision == "ARCHITECTURES" else 99)
    assert [name for name, value in ids(toy).items() if value != before[name]] == moved.split()


def test_every_built_in_architecture_has_a_revision():
    assert revisions.ARCHITECTURES.keys() == {*PLAIN, *ON_VGG, *ON_TIMM}
