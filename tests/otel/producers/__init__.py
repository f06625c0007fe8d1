"""Runs real agent frameworks and instrumentations, to make the captures that the tests replay."""
