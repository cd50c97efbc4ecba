"""Graphs as files: GraphDefs, meta graphs, frozen graphs and SavedModels."""
