"""Django's admin, set up to show the organisation's tables read-only. It shows no content and no secrets."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import admin
from django.contrib.auth.decorators import login_required
from django.db.models import Model
from django.http import HttpRequest, HttpResponseBase, HttpResponseNotAllowed
from django.urls import URLPattern, URLResolver, path, re_path
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from apps.access.gate import Person
from apps.access.models import AccessChange, Grant, PersonalToken, User
from apps.access.rules import Action
from apps.console.pages import GET
from apps.core.errors import NotFound
from apps.spaces.models import DocumentVersion, Key, Project, Refusal, Source, Space

# Only these columns are shown, sorted by or filtered on.
SHOWN: dict[type[Model], tuple[str, ...]] = {
    Project: ("name", "slug", "region", "created_at"),
    Space: ("slug", "project", "environment", "phone_region"),
    Source: ("name", "space", "audience", "vendor", "channel", "created_at", "revoked_at"),
    Key: ("id", "source", "label", "scopes", "created_at", "last_used_at", "expires_at", "revoked_at"),
    Refusal: ("code", "source", "day", "count", "last_at"),
    DocumentVersion: ("version", "type", "space", "diff_id", "created_at"),
    User: ("email", "is_active", "invited_by", "created_at", "last_login", "deactivated_at"),
    Grant: ("user", "permission", "object_pk", "granted_by", "granted_at", "from_sso"),
    PersonalToken: ("user", "space", "label", "created_at", "expires_at", "revoked_at"),
    AccessChange: ("kind", "user", "actor_label", "at"),
}
FILTERS = ("space", "environment", "audience", "is_active", "kind", "type")


class ReadOnlyTable(admin.ModelAdmin):
    """Allows viewing without further checks, because `ReadOnlySite` admits only organisation admins."""

    actions = None
    view_on_site = False

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        # Only the listed filters are allowed. One such as `password__startswith` could reveal a hidden column
        # letter by letter.
        name, _separator, rest = lookup.partition("__")
        return name in self.list_filter and rest in ("", "exact", "id__exact")

    def has_module_permission(self, request: HttpRequest) -> bool:
        return True

    def has_view_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return True

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False


class ReadOnlySite(admin.AdminSite):
    site_header = site_title = "Niadra Console"
    enable_nav_sidebar = False
    index_title = _("Tables, read-only")

    def has_permission(self, request: HttpRequest) -> bool:
        return isinstance(request.user, User) and Person(request.user).may(Action.MANAGE_ORGANISATION, None)

    def admin_view(self, view: Callable[..., Any], cacheable: bool = False) -> Any:
        @login_required
        @wraps(view)
        def gated(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            Person(request.user).require(Action.MANAGE_ORGANISATION, None)  # type: ignore[arg-type]
            # PostgreSQL raises on a NUL, and Django's admin passes ids and filters to it as they came.
            if "%00" in request.get_full_path():
                raise NotFound(gettext("There is no such row."))
            return view(request, *args, **kwargs) if request.method in GET else HttpResponseNotAllowed(GET)

        return gated

    def get_urls(self) -> list[URLPattern | URLResolver]:
        """Keeps only the pages that show tables. The admin's own sign-in page would skip the second factor."""
        kept = [
            route
            for route in super().get_urls()
            if isinstance(route, URLResolver) or route.name in ("index", "app_list", "jsi18n")
        ]
        return [*kept, re_path(r"(?P<url>.*)$", self.admin_view(self.catch_all_view))]


site = ReadOnlySite()
for model, columns in SHOWN.items():
    filters = [name for name in columns if name in FILTERS]
    site.register(model, ReadOnlyTable, fields=columns, list_display=columns, list_filter=filters)

urlpatterns = [path("admin/", site.urls)]
