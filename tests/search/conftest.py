import pytest

from apps.search.indexing import update_all


@pytest.fixture(autouse=True)
def _with_time_to_finish(monkeypatch):
    monkeypatch.setattr("apps.search.finder.SECONDS", 600)


@pytest.fixture
def search(world):
    """Searches through the API, and returns the answer."""

    def ask(text, **filters):
        response = world.agent.post("/v1/turns/search", {"text": text, **filters})
        assert response.status_code == 200, response.text
        return response.json()

    return ask


@pytest.fixture
def found(search):
    """The ids of the turns that match. They must be the same before and after everything is indexed."""

    def ids(text, **filters):
        before = search(text, **filters)
        update_all(least=1)
        assert search(text, **filters) == before
        assert not before["cut_short"]
        return [item["turn_id"] for item in before["items"]]

    return ids
