"""How each op is written as statements. Every module here is imported for the lowerings it registers."""
