from apps.core.jobs import every
from apps.search.indexing import update_all


@every(seconds=2)
def index() -> None:
    update_all()
