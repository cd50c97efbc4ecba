"""The graph as the back end sees it, its devices, and its checks."""
