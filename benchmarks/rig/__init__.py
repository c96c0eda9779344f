"""What the benchmarks share: a cheap backend, a load generator, and the peers."""
