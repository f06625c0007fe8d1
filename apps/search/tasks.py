from apps.core.jobs import every
from apps.search.indexing import update_all


@every(seconds=2)
def index() -> None:
    update_all()


@every(seconds=60)
def index_the_rest() -> None:
    """A few rows can be large enough to slow every search, so they do not wait long for more to come."""
    update_all(least=1)
