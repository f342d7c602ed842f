"""Workflows as Python functions. A function is never run: it is read once, and translated to XML in the Python dialect.

`declarations` and `vocabulary` are what authors write. `translation` is the way in to the rest.
"""
