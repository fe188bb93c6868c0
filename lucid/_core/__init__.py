"""How a tensor is held and run. `docs/architecture.md` is the guided tour."""
