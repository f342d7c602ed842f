"""The stored form: versioned JSON text. `text` writes values, `records` attrs classes, `states` a whole state,
and `parts` a large state in pieces."""
