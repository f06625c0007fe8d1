from apps.console import views
from apps.core.modules import modules_of

urlpatterns = [route for module in modules_of(views) for route in module.urlpatterns]
