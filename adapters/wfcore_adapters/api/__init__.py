"""The engine's calls by subject, and the values that they return."""
