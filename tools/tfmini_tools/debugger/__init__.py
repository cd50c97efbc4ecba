"""The debugger: it looks at every tensor of a step, at a prompt or in a dump."""
