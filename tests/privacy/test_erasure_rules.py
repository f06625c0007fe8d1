"""A new model fails here until someone decides what an erasure does to it, in `erasure_rules.txt`."""

from pathlib import Path

from django.apps import apps
from django.db.models import CASCADE, DO_NOTHING, PROTECT

from apps.conversations.models import Conversation
from apps.core.db.fields import EncryptedTextField
from apps.turns.models import Turn

LINES = (Path(__file__).parent / "erasure_rules.txt").read_text().splitlines()
RULES = dict(line.split() for line in LINES if line and not line.startswith("#"))


def models_that(*rules):
    return [model for model in apps.get_models() if RULES.get(model._meta.label) in rules]


def owners(model):
    return [field for field in model._meta.fields if field.related_model in (Turn, Conversation)]


def test_every_installed_model_has_a_rule():
    assert set(RULES) == {model._meta.label for model in apps.get_models()}
    assert set(RULES.values()) == {"erased", "cascades", "scrubbed", "expires", "hashes", "staff"}


def test_what_cascades_always_has_an_owner_to_go_with():
    for model in models_that("cascades"):
        assert any(field.remote_field.on_delete is CASCADE and not field.null for field in owners(model)), (
            model
        )


def test_what_an_erasure_leaves_alone_has_no_customers_text():
    for model in models_that("hashes"):
        assert not any(isinstance(field, EncryptedTextField) for field in model._meta.fields), model
    for model in models_that("staff"):
        assert not owners(model), model


def test_deleting_in_bulk_knows_every_kind_of_key_to_a_turn_or_conversation():
    kinds = {field.remote_field.on_delete for model in apps.get_models() for field in owners(model)}
    assert kinds <= {CASCADE, DO_NOTHING, PROTECT}
