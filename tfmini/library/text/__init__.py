"""Ops on strings, and the tables that turn them into ids."""
