"""A new table or text column fails here until `inventory.toml` says what it holds and what becomes of it."""

import tomllib
from pathlib import Path

from django.apps import apps
from django.db import models
from django.db.models import CASCADE, DO_NOTHING, PROTECT

from apps.conversations.models import Conversation
from apps.operations.backup.tables import _LEFT_OUT
from apps.privacy.erasure.columns import COLUMNS
from apps.turns.models import Turn

INVENTORY = tomllib.loads(Path(__file__).with_name("inventory.toml").read_text())
TABLES = {label: INVENTORY["policies"][own["policy"]] | own for label, own in INVENTORY["tables"].items()}
QUESTIONS = {"masking", "encryption", "expiry", "hold", "erasure", "drop", "backup", "export"}
CLASSES = ("text", "reference", "staff", "opaque")
CAN_HOLD_TEXT = (models.CharField, models.TextField, models.BinaryField, models.JSONField)


def columns(*classes, **answers):
    """Returns each as `app.Model.column`, of the tables that give these answers."""
    return [
        f"{label}.{name}"
        for label, table in TABLES.items()
        if table.items() >= answers.items()
        for kind in classes
        for name in table.get(kind, "").split()
    ]


def tables(**answers):
    return [apps.get_model(label) for label, table in TABLES.items() if table.items() >= answers.items()]


def owners(model):
    return [field for field in model._meta.fields if field.related_model in (Turn, Conversation)]


def test_every_table_has_answered_every_question():
    assert set(TABLES) == {model._meta.label for model in apps.get_models()}
    for label, table in TABLES.items():
        assert table.keys() - {"policy", "blanked", *CLASSES} == QUESTIONS, label


def test_every_column_that_can_hold_text_is_classified_once():
    assert sorted(columns(*CLASSES)) == sorted(
        f"{model._meta.label}.{field.name}"
        for model in apps.get_models()
        if model.__module__.startswith("apps.")
        for field in model._meta.fields
        if isinstance(field, CAN_HOLD_TEXT) and not field.choices
    )


def test_customers_text_is_encrypted():
    for column in columns("text"):
        label, _dot, name = column.rpartition(".")
        assert apps.get_model(label)._meta.get_field(name).get_internal_type() == "BinaryField", column


def test_erasure_searches_the_columns_that_it_does_not_delete():
    searched = {f"{column.model._meta.label}.{column.name}" for column in COLUMNS}
    assert set(columns("text", "reference", erasure="searched")) - set(columns("blanked")) <= searched
    assert searched <= set(columns("text", "reference"))


def test_what_an_erasure_leaves_unchanged_cannot_name_a_customer():
    assert columns("text", "reference", erasure="unchanged") == []
    assert [model for model in tables(policy="staff") if owners(model)] == []


def test_what_cascades_always_has_an_owner_to_go_with():
    for model in tables(erasure="cascades"):
        assert any(one.remote_field.on_delete is CASCADE and not one.null for one in owners(model)), model


def test_backup_leaves_out_only_what_the_inventory_says():
    assert {model._meta.label for model in tables(backup=False)} == _LEFT_OUT


def test_deleting_in_bulk_knows_every_kind_of_key_to_a_turn_or_conversation():
    kinds = {field.remote_field.on_delete for model in apps.get_models() for field in owners(model)}
    assert kinds <= {CASCADE, DO_NOTHING, PROTECT}
