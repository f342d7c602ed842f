"""Runs a definition: `step` opens a state into a `Run`, and the other modules each decide one thing."""
