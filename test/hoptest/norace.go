//go:build !race

package hoptest

var buildFlags []string
