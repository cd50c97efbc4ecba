"""Variables: the class, the ops that change one, and the scopes that name and share them."""
