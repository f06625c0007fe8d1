"""A form that was opened before a colleague's change must not undo that change."""

from apps.access.bindings import bindings_of
from apps.approvals.models import Diff
from tests.access.test_every_form import hidden_fields
from tests.access.test_real_calls import values_shown


def opened(pages, address):
    page = pages.get(address)
    assert "seen" in hidden_fields(page.text) or 'name="seen"' in page.text
    return {name: value for name, value in values_shown(page).items() if value is not False}


def test_source_edit_is_refused_and_then_has_both_changes(world):
    pages, address = world.pages(), f"/s/acme-sandbox/sources/{world.source.id}/edit/"
    form = opened(pages, address)
    assert pages.post(
        address, form | {"name": "Theirs", "trusted_action_ops": "refund", "channel": "sms"}
    ).url

    refused = pages.post(address, form | {"vendor": "Mine", "channel": "voice"})
    assert "someone changed this" in refused.text
    assert "replaces their value, “sms”" in refused.text
    assert world.space.sources.get().vendor == ""

    assert pages.post(address, values_shown(refused)).status_code == 302
    source = world.space.sources.get()
    assert (source.name, source.trusted_action_ops, source.vendor) == ("Theirs", ["refund"], "Mine")


def test_role_that_a_colleague_took_away_does_not_come_back(world):
    user = world.person("security", "review")
    pages, address = world.pages(), f"/people/{user.id}/roles/"
    form = opened(pages, address)
    pages.post(address, form | {"roles": ["review:", "integration:"]})

    refused = pages.post(address, form | {"roles": ["security:", "review:", "analysis:"]})
    assert refused.status_code == 200
    pages.post(address, values_shown(refused))
    assert {one.role for one in bindings_of([user])[user.id]} == {"review", "integration", "analysis"}


def test_sandbox_settings_that_were_never_shown_are_not_proposed(world):
    pages, address = world.pages(), "/s/acme/diffs/from-sandbox/recording/"
    form = hidden_fields(pages.get(address).text) | {"base_version": 0, "reason": "As tried"}
    del form["csrfmiddlewaretoken"]
    world.configure("recording", kept_days=90)

    refused = pages.post(address, form)
    assert "changed while you had this page open" in refused.text
    assert not Diff.objects.filter(space=world.production).exists()
    assert pages.post(address, form | {"shown": refused.context["shown"]}).status_code == 302
