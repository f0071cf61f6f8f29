// Package reliability injects faults at every step of Hop's operations, and verifies that no
// data is lost. It has only tests, which run the built binaries. By default each runs a
// small, seeded sample; docs/reliability.md gives the flags for the full runs.
package reliability
