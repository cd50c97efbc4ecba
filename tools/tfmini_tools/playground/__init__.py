"""`tfmini playground`: a page on which a learner trains a small network on points in a plane."""
