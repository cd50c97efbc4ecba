"""Running a graph: sessions, their feeds and fetches, and their options."""
