"""Real clients on a cluster whose nodes are killed, frozen and cut off. `docs/histories.md` describes it."""
