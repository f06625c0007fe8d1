import pytest

from apps.audit.actors import operator
from apps.core.errors import Conflict
from apps.spaces.models import Project
from apps.spaces.services.projects import create_project, rename_project


def test_any_name_gives_a_free_slug(world):
    pages, long = world.pages(), "Atendimento ao cliente da loja virtual"
    slugs = {
        "QA": "project-qa",
        "24h Support": "project-24h-support",
        "客服": "project",
        "売上": "project-2",
        "Acme!": "acme-2",
        "Acme sandbox": "acme-sandbox-2",
        long: "atendimento-ao-cliente-da-loja-v",
        f"{long} nova": "atendimento-ao-cliente-da-loja-2",
    }
    for name in slugs:
        assert pages.post("/projects/", {"name": name, "region": "local"}).status_code == 302
    assert dict(Project.objects.exclude(name="Acme").values_list("name", "slug")) == slugs


def test_two_projects_cannot_share_a_name(world):
    other = create_project(name="Loja  São Paulo", actor=operator())
    assert world.api().post("/v1/projects", {"name": " ACME ", "slug": "another"}).status_code == 409
    with pytest.raises(Conflict):
        rename_project(world.project, "loja SÃO paulo", actor=operator())
    assert rename_project(other, "LOJA SÃO PAULO", actor=operator()).name == "LOJA SÃO PAULO"
