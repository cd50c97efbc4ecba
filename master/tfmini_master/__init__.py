"""The master: keeps sessions, turns a graph into a plan, and drives each step."""
