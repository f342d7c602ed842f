"""From XML to a `Definition`: `xml` builds a tree, `grammar` checks its form, `reader` its values."""
