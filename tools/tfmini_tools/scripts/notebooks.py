"""A notebook's JSON is often valid Python too, so it would pass for a script that does nothing."""

NOTEBOOK_ADVICE = "it is a notebook; make a script of it with `jupyter nbconvert --to script`"


def is_notebook(path: str) -> bool:
    return path.endswith(".ipynb")
