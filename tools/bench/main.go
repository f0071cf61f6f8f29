// Bench compares the speed of the built binaries with Git and, if it is installed, jj.
//
//	go run ./tools/bench                 # generated repositories of three sizes
//	go run ./tools/bench PATH...         # clones of real ones
//	go run ./tools/bench -only hook,land -files 800
//
// The cases of a comparison are interleaved, so the ratios are also valid on a loaded
// machine. Everything runs in a temporary directory, with a separate HOME.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
)

// repositorySuites are run on each repository, in this order.
var repositorySuites = []struct {
	name string
	run  func(*benchmarkFixture)
}{
	{"hook", benchmarkHooks}, {"attempt", benchmarkNewAttempts}, {"land", benchmarkLandings}, {"commands", benchmarkCommands}, {"collisions", benchmarkCollisions},
}

// fixedSizeSuites do not depend on the repository's size, and are run on one of 800 files.
var fixedSizeSuites = []struct {
	name string
	run  func(*benchmarkFixture)
}{
	{"pressure", benchmarkHooksUnderLoad}, {"lanes", benchmarkParallelChecks}, {"cancel", benchmarkCancellation}, {"terminal", benchmarkTerminal}, {"history", benchmarkHistory},
}

func main() {
	log.SetFlags(0)
	files := flag.String("files", "800,15000,79000", "sizes of the generated repositories")
	only := flag.String("only", "", "suites to run: hook, attempt, land, commands, collisions, pressure, lanes, cancel, terminal, history")
	rounds := flag.Int("rounds", 21, "number of rounds for fast operations; slow operations run a third as many")
	keep := flag.Bool("keep", false, "keep the temporary directory")
	flag.Parse()
	isSelected := func(name string) bool { return *only == "" || slices.Contains(strings.Split(*only, ","), name) }

	tempDir := requireValue(os.MkdirTemp("", "hop-bench-"))
	if *keep {
		fmt.Println("kept in", tempDir)
	} else {
		defer os.RemoveAll(tempDir)
	}
	binDir := buildBinaries(tempDir)
	sources := flag.Args()
	if len(sources) == 0 {
		for size := range strings.SplitSeq(*files, ",") {
			sources = append(sources, generateRepository(tempDir, requireValue(strconv.Atoi(size))))
		}
	}
	for _, source := range sources {
		for _, suite := range repositorySuites {
			if isSelected(suite.name) {
				runSuite(tempDir, binDir, source, *rounds, suite.run)
			}
		}
	}
	for _, extra := range fixedSizeSuites {
		if isSelected(extra.name) {
			runSuite(tempDir, binDir, generateRepository(tempDir, 800), *rounds, extra.run)
		}
	}
}

// requireValue ends the benchmark on an error. It panics so that deferred clean-up runs.
func requireValue[T any](value T, err error) T {
	requireNoError(err)
	return value
}

func requireNoError(err error) {
	if err != nil {
		panic(err)
	}
}
