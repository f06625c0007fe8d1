import pytest

from apps.audit.actors import operator
from apps.audit.models import Receipt
from apps.conversations.typed_handles import set_phone_region
from apps.spaces.models import Source


def patch(world, source, **changes):
    return world.api().request("PATCH", f"/v1/sources/{source.id}", changes)


def test_an_edit_changes_only_what_is_sent_and_leaves_one_receipt(world):
    source = world.new_source(vendor="Botco", channel="voice", critical=True)
    for _ in range(2):
        edited = patch(world, source, name=" Voice agent ", vendor=None, purposes=["b", "a", "b"]).json()
    assert (edited["name"], edited["vendor"], edited["purposes"]) == ("Voice agent", None, ["a", "b"])
    assert (edited["channel"], edited["critical"]) == ("voice", True)
    assert world.api().get(f"/v1/sources/{source.id}").json() | {"request_id": None} == edited
    assert Receipt.objects.get(action="source.edited").detail.keys() == {"name", "vendor", "purposes"}


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"name": "WhatsApp agent"}, "conflict"),
        ({"name": "a\0b"}, "invalid_input"),
        ({"name": " "}, "invalid_input"),
        ({"verification_ceiling": "V4"}, "verification_not_allowed"),
        ({"space_id": "elsewhere"}, "invalid_input"),
    ],
)
def test_bad_edits_are_refused(world, changes, code):
    assert patch(world, world.new_source(), **changes).json()["code"] == code


def test_an_audience_cannot_change_under_a_key_that_it_may_not_hold(world):
    source = world.new_source(audience="analyst")
    world.key(source=source)
    assert source.keys.get().id in patch(world, source, audience="customer_agent").json()["detail"]


def test_source_pages_create_edit_and_revoke(world):
    pages, sources = world.pages(), "/s/acme-sandbox/sources/"
    typed = {"name": "WhatsApp agent", "audience": "human", "verification_ceiling": "V4"}
    taken = pages.post(f"{sources}new/", typed | {"channel": "typed-before"}).text
    assert "already has a source" in taken
    assert "typed-before" in taken
    too_many = typed | {"name": "Desk", "purposes": "\n".join(map(str, range(33)))}
    assert pages.post(f"{sources}new/", too_many).context["form"].errors.keys() == {"purposes"}

    typed |= {"name": "<b>Desk</b>", "trusted_action_ops": "refund\r\n\r\n cancel "}
    assert pages.post(f"{sources}new/", typed).url.endswith("/keys/new/")
    source = Source.objects.get(name="<b>Desk</b>")
    assert "cancel\nrefund</textarea>" in pages.get(f"{sources}{source.id}/edit/").text
    refused = pages.post(f"{sources}{source.id}/edit/", typed | {"audience": "customer_agent"})
    assert refused.context["form"].errors.keys() == {"verification_ceiling"}
    assert "Botco" in pages.post(f"{sources}{source.id}/edit/", typed | {"vendor": "Botco"}, follow=True).text

    revoked = pages.post(f"{sources}{source.id}/revoke/", {"reason": "Contract ended"}, follow=True).text
    assert "Contract ended" in revoked
    assert "<b>Desk" not in revoked + pages.get(sources).text
    assert pages.post(f"{sources}new/", typed).status_code == 302


def test_renaming_a_project_leaves_each_spaces_phone_country(world):
    set_phone_region(world.space, "BR", actor=operator())
    pages, path = world.pages(), f"/projects/{world.project.id}/"
    assert pages.post(path, {"name": " "}).context["form"].errors.keys() == {"name"}
    pages.post(path, {"name": "Acme Care"})
    assert world.space.project.name == "Acme Care"
    assert (world.space.phone_region, world.production.phone_region) == ("BR", "")
    assert Receipt.objects.get(action="project.edited").detail == {"name": "Acme Care"}
