// Command hop-hook relays hook events from agent harnesses to Hop. It runs at every prompt and tool
// call, so it is a separate binary with minimal startup time.
package main

import (
	"os"

	"hop/hook"
)

func main() {
	os.Exit(hook.Main(os.Args[1:], os.Environ(), os.Stdin, os.Stdout, os.Stderr))
}
