"""Erasure: a request marks its target at once, and a job deletes it and signs a receipt."""

from apps.privacy.erasure.job import run_erasures
from apps.privacy.erasure.objects import objects_of
from apps.privacy.erasure.requests import request_erasure
from apps.privacy.erasure.restoring import export_erasures, reapply_erasures

__all__ = ["export_erasures", "objects_of", "reapply_erasures", "request_erasure", "run_erasures"]
