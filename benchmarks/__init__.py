"""Measurements and long checks of tfmini. Run each with `python -m`, from the checkout's root."""
