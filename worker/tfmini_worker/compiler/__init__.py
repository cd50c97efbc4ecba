"""Turns a hot graph into native code. `docs/compiler.md` walks through the stages.

Only `heat` is imported before something is hot; the rest loads LLVM.
"""
