from django.urls import include, path

from apps.console.areas import AREAS

urlpatterns = [path("", include(area)) for area in AREAS]
