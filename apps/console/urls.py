"""Each feature's `views.py` and `*_views.py` list their own routes."""

from apps import console
from apps.core.modules import modules_of

urlpatterns = [route for module in modules_of(console, "views") for route in module.urlpatterns]
