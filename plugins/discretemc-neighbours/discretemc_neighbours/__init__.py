"""A plugin to copy: the completer ``knn`` and the threshold strategy ``shares``."""
