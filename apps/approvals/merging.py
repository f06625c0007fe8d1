"""Carries an edit over to a newer version of its document, setting by setting."""

from typing import Any

from apps.spaces import documents

# These lists are merged as maps, keyed by the member named here. Other top-level lists are merged as sets.
_ENTRY_KEYS = {"sources": "source_id", "endpoints": "endpoint_id"}
_ABSENT = object()


def carry_over(document_type: str, *, base: Any, edited: Any, current: Any) -> Any:
    """Applies to `current` the changes that turned `base` into `edited`. If both changed a setting, `edited`
    wins.
    """
    merged = _merge(*(_as_maps(side) for side in (base, edited, current)))
    for name, member in _as_members(current).items():
        if isinstance(member, list):
            merged[name] = list(merged[name].values())
    return documents.parse(document_type, merged.get("endpoints", merged))


def _as_members(document: Any) -> dict[str, Any]:
    body = documents.as_json(document)
    return {"endpoints": body} if isinstance(body, list) else body


def _as_maps(document: Any) -> dict[str, Any]:
    members = _as_members(document)
    for name, member in members.items():
        if isinstance(member, list):
            members[name] = {
                entry[_ENTRY_KEYS[name]] if name in _ENTRY_KEYS else repr(entry): entry for entry in member
            }
    return members


def merge_sets(base: list[Any], edited: list[Any], current: list[Any]) -> list[Any]:
    """Applies what each side added to `base`, and what each removed."""
    kept = [item for item in current if item in edited or item not in base]
    return kept + [item for item in edited if item not in base and item not in current]


def _merge(base: Any, edited: Any, current: Any) -> Any:
    if edited == base:
        return current
    # Every list that is still one here is a set, such as a tool's normalizer paths.
    if isinstance(edited, list) or isinstance(current, list):
        return merge_sets(*(side if isinstance(side, list) else [] for side in (base, edited, current)))
    # A source's mode and its prompts are one choice, since only one mode can keep prompts.
    if not all(isinstance(side, dict) for side in (base, edited, current)) or "source_id" in edited:
        return edited
    merged = {
        name: _merge(*(side.get(name, _ABSENT) for side in (base, edited, current)))
        for name in {**current, **edited}
    }
    return {name: value for name, value in merged.items() if value is not _ABSENT}
