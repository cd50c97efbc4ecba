"""Turns a hot graph into native code. `docs/compiler.md` walks through the stages.

Until a graph is hot, only `variants` and its imports are loaded, so a short job never loads LLVM.
"""
