"""Ops that check or show values while a graph runs."""
