"""Models as files: GraphDefs, then checkpoints, then SavedModels, which hold both."""
