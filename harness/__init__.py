"""Real servers and clients on loopback, for the tests and the benchmarks. It is not shipped."""
