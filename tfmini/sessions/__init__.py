"""Running a graph: sessions, their feeds and fetches, and the back end that they reach."""
