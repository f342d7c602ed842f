"""Finds a workflow's mistakes before it runs."""
