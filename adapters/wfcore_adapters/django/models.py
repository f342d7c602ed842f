"""It has none, but Django tells only apps with this module that `migrate` has run."""
