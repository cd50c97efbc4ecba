"""Messages generated from `protos/tfmini/` by `scripts/generate_protos.py`."""
