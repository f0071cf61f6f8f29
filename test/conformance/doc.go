// Package conformance tests the built binaries with real agent clients and the scripted
// model. Its tests are skipped unless HOP_TEST_AGENTS names the directory in which
// .ci/install-agents installed the clients.
package conformance
