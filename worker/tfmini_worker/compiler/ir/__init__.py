"""The compiler's one intermediate form: typed primitives over symbolic sizes, for any target."""
