"""From XML to a `Definition`: `xml` builds a tree, `form` holds it to the `grammar`, `reader` reads its values."""
