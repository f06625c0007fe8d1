"""The spool holds turns on this machine's disk while the database is down, but only turns without values."""

from apps.operations.spool.folder import SpoolState, spool_state

__all__ = ["SpoolState", "spool_state"]
