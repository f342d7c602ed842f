"""Carry out actions. A performer returns an outcome for whatever happens, and is safe under threads."""
