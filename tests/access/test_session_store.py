from django.contrib.sessions.models import Session
from django.test import Client


def test_stored_session_id_signs_nobody_in_and_signing_out_removes_it(world):
    pages, copy = world.pages(), Client()
    stored = Session.objects.get().session_key
    copy.cookies["sessionid"] = stored
    assert stored != pages.cookies["sessionid"].value
    assert [client.get("/people/").status_code for client in (pages, copy)] == [200, 302]
    pages.post("/account/logout/")
    assert not Session.objects.filter(session_key=stored).exists()
