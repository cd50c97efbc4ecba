"""Files, records and their parsers."""
