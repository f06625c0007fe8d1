from apps.approvals.merging import carry_over
from apps.approvals.models import Diff
from apps.spaces.documents import parse
from tests.approvals.diffs import edit, modes
from tests.approvals.test_pages import RECORDING, as_shown
from tests.support.details import keep_prompts


def test_turning_prompts_on_needs_security_and_says_what_is_kept(world):
    keep_prompts(world, prompts=False)
    pages = world.pages()
    proposed = pages.post(RECORDING, as_shown(pages) | {f"source_{world.source.id.hex}": "prompts"})
    diff = Diff.objects.get(status="pending")
    assert (diff.sensitive, diff.document["sources"][0]["prompts"]) == (True, True)
    assert "WhatsApp agent starts keeping prompts" in pages.get(proposed.url).text


def test_prompts_stay_on_through_the_form_and_are_turned_off_without_security(world):
    keep_prompts(world)
    pages = world.pages()
    assert "Nothing differs" in pages.post(RECORDING, as_shown(pages)).text
    assert (
        edit(world.api(), world.space, sources=modes((world.source, "stored"))).json()["sensitive"] is False
    )


def test_prompts_need_stored_mode(world):
    [entry] = modes((world.source, "pointer"))
    refused = edit(world.api(), world.space, sources=[entry | {"prompts": True}])
    assert (refused.status_code, "stored mode" in refused.json()["detail"]) == (422, True)

    stored = entry | {"content_mode": "stored"}
    base, edited, current = (
        parse("recording", {"sources": [one]}) for one in (stored, entry, stored | {"prompts": True})
    )
    assert carry_over("recording", base=base, edited=edited, current=current) == edited


def test_prompts_are_copied_from_the_sandbox(world):
    twin = world.new_source("WhatsApp agent", space=world.production)
    keep_prompts(world)
    copied = world.api(space=world.production).post(
        "/v1/config/recording/from-sandbox", {"reason": "Tried it"}
    )
    assert copied.json()["document"]["sources"] == [modes((twin, "stored"))[0] | {"prompts": True}]
