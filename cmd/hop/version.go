package main

import (
	"cmp"
	"runtime"
	"runtime/debug"
)

// version is set by a release build.
var version string

type versionCmd struct{}

func (versionCmd) Run(a *app) error {
	if build, ok := debug.ReadBuildInfo(); ok {
		version = cmp.Or(version, build.Main.Version)
	}
	platform := runtime.GOOS + "/" + runtime.GOARCH
	return a.render(map[string]any{"version": version, "go": runtime.Version(), "platform": platform}, nil, func() {
		a.printf("hop %s (%s, %s)", version, runtime.Version(), platform)
	})
}
