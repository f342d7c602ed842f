"""Each engine's side of the comparison. They run in processes of their own, the peers in their own environment."""
