// Package upgrade tests that the current binaries open, preserve and continue the
// projects that a released Hop wrote.
//
// The fixture, testdata/v0.1.0.tar.bz2, was written by Hop 0.1.0 with
// testdata/generate.sh. It represents users' stored data, so never regenerate it with a
// later version to make a test pass.
package upgrade
