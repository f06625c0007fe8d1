"""Runs migrations in a fraction of the time that `migrate` takes.

After each operation Django builds again the class of every model that is related to the changed one, however
distantly, which here means nearly all of them. Most operations need only their own model and those that it
points to, so a migration that has no other kind is shown just those. The SQL is the same.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from django.db import connection, migrations
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.state import ModelState, ProjectState
from django.db.migrations.utils import resolve_relation

# An app's label, and the name of a migration or of a model.
Key = tuple[str, str]

# These never look at the models that point to their own, as `RenameModel` and `RunPython` may.
_ABOUT_ONE_MODEL = {
    migrations.CreateModel,
    migrations.AlterModelOptions,
    migrations.AlterUniqueTogether,
    migrations.AddField,
    migrations.RemoveField,
    migrations.AddIndex,
    migrations.RemoveIndex,
    migrations.AddConstraint,
    migrations.RemoveConstraint,
}


def build_schema(targets: list[Key] | None = None) -> ProjectState:
    """Migrates to `targets`, or else all the way, and returns the models as they then are. It sends no signals."""
    executor = MigrationExecutor(connection)
    loader = executor.loader
    executor.recorder.ensure_schema()
    state = applied_state(loader)
    for migration, _backwards in executor.migration_plan(targets or loader.graph.leaf_nodes()):
        if all(_is_about_one_model(one, migration.app_label, state) for one in migration.operations):
            before = ProjectState(state.models, state.real_apps)
            state = migration.mutate_state(before)
            _apply(executor, _narrowed(before, state, migration), migration)
        else:
            state = _apply(executor, state, migration)
    state.clear_delayed_apps_cache()
    return state


def applied_state(loader: MigrationLoader) -> ProjectState:
    """The models as the database now has them."""
    return loader.project_state([key for key in loader.applied_migrations if key in loader.graph.nodes])


def _apply(executor: MigrationExecutor, state: ProjectState, migration: Any) -> ProjectState:
    state.apps  # noqa: B018 - builds the classes first, as `migrate` does, which decides the order of columns
    state = executor.apply_migration(state, migration)
    # PostgreSQL will not alter a table while the checks of an earlier migration's rows are still deferred.
    if connection.vendor == "postgresql":
        connection.check_constraints()
    return state


def _is_about_one_model(operation: Any, app_label: str, state: ProjectState) -> bool:
    if type(operation) is migrations.AlterField:
        # Changing a primary key or a unique field may change the columns that refer to it.
        model = state.models.get((app_label, operation.model_name_lower))
        old = model.fields.get(operation.name) if model else None
        return old is not None and not (old.unique or operation.field.unique)
    return type(operation) in _ABOUT_ONE_MODEL


def _narrowed(before: ProjectState, after: ProjectState, migration: Any) -> ProjectState:
    """Returns `before` with only the models that the migration changes, and all that they point to."""
    needed: set[Key] = set()
    found = {
        (migration.app_label, (getattr(operation, "model_name", None) or operation.name).lower())
        for operation in migration.operations
    }
    while new := found - needed:
        needed |= new
        models = [state.models[key] for state in (before, after) for key in new if key in state.models]
        found = set(_pointed_to(models))
    return ProjectState(
        {key: model for key, model in before.models.items() if key in needed}, before.real_apps
    )


def _pointed_to(models: Iterable[ModelState]) -> Iterator[Key]:
    for model in models:
        relations = [field.remote_field for field in model.fields.values() if field.remote_field]
        names = [
            *model.bases,
            *(one.model for one in relations),
            *(getattr(one, "through", None) for one in relations),
        ]
        yield from (
            resolve_relation(name, model.app_label, model.name_lower)
            for name in names
            if isinstance(name, str)
        )
