//go:build race

package hoptest

// Under `go test -race`, the binaries are also built with the race detector.
var buildFlags = []string{"-race"}
