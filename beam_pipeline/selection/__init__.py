"""Which images go to which split, and in what order. `join.join` is the entry point."""
