"""Holds records that carry no values on this machine's disk while the database is down."""

from apps.operations.spool.folder import SpoolState, spool_state

__all__ = ["SpoolState", "spool_state"]
