"""The modules of views, in the order of their sidebar entries."""

AREAS = [
    f"apps.console.views.{name}"
    for name in (
        "home",
        "accounts",
        "turns",
        "complaints",
        "setup",
        "sources",
        "recording",
        "approvals",
        "people",
        "projects",
    )
]
