"""How each op is written as steps. Every module here is imported for the lowerings it registers."""
