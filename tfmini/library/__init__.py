"""The parts that models and input pipelines are made of, built from ops and variables."""
