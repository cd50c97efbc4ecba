"""How each op is written as primitives. Every module here is imported for its lowerings."""
