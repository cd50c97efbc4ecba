"""Reference counts differ between Pythons, so they are measured."""

import sys

# What `sys.getrefcount(items[index])` gives for an item that nothing else refers to.
ONLY_IN_A_LIST = (lambda items: sys.getrefcount(items[0]))([object()])
