package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hop/internal/environ"
	"hop/internal/git"
	"hop/internal/proc"
)

// Run runs a shell command in the workspace's root directory, with BuildEnv. Unless the policy
// disables confinement, it can write only to PrepareWritablePaths. If the command leaves an
// excluded process, such as a shared daemon, the sandbox's directories are kept until that exits.
// The command has no terminal and no input. In a check's sandbox, CI defaults to true.
func (b *Sandbox) Run(ctx context.Context, command string, output io.Writer) (proc.Result, error) {
	pool := b.slot.pool
	spec := proc.Spec{Argv: []string{"/bin/sh", "-c", command}, Dir: b.Dir, Env: b.BuildEnv(pool.env), ExcludedPrograms: pool.policy.Processes.ExcludedPrograms}
	if b.slot.isCheck() && !slices.ContainsFunc(spec.Env, func(entry string) bool { return strings.HasPrefix(entry, "CI=") }) {
		spec.Env = append(spec.Env, "CI=true")
	}
	if pool.policy.Confine.Enabled {
		spec.WritablePaths = b.PrepareWritablePaths()
	}
	result, err := proc.Run(ctx, spec, output)
	if len(result.ExcludedProcesses) == 0 {
		return result, err
	}
	for _, process := range result.ExcludedProcesses {
		b.slot.addExcludedProcesses(process.ID)
	}
	return result, cmp.Or(err, b.slot.save())
}

// toolCache is a directory in which a tool caches downloads for all projects.
type toolCache struct {
	variable string // the environment variable that overrides its location
	homePath string // its default location, relative to HOME
	subpath  string // the cache within that location
	manifest string // a file whose presence means that the project uses the tool
}

var toolCaches = []toolCache{
	{"XDG_CACHE_HOME", ".cache", "", "."},
	{"", "Library/Caches", "", ""},
	{"GOPATH", "go", "pkg", "go.mod"},
	{"GOMODCACHE", "", "", "go.mod"},
	{"GOCACHE", "", "", "go.mod"},
	{"npm_config_cache", ".npm", "", "package.json"},
	{"NPM_CONFIG_CACHE", "", "", "package.json"},
	{"YARN_CACHE_FOLDER", "", "", "yarn.lock"},
	{"", ".yarn", "berry", ".yarnrc.yml"},
	// If pnpm cannot hard-link a file next to its store, it creates a new store in the workspace.
	{"XDG_DATA_HOME", ".local/share", "pnpm", "pnpm-lock.yaml"},
	{"PNPM_HOME", "", "", "pnpm-lock.yaml"},
	{"XDG_STATE_HOME", ".local/state", "pnpm", "pnpm-lock.yaml"},
	{"BUN_INSTALL", ".bun", "install/cache", "bun.lock"},
	{"COREPACK_HOME", "", "", ""},
	{"DENO_DIR", "", "", "deno.json"},
	{"PLAYWRIGHT_BROWSERS_PATH", "", "", ""},
	{"PIP_CACHE_DIR", "", "", "."},
	{"UV_CACHE_DIR", "", "", "."},
	{"XDG_DATA_HOME", ".local/share", "uv/python", "uv.lock"},
	{"CARGO_HOME", ".cargo", "registry", "Cargo.toml"},
	{"CARGO_HOME", ".cargo", "git", "Cargo.toml"},
	{"CARGO_HOME", ".cargo", ".package-cache", ""},
	{"CARGO_HOME", ".cargo", ".package-cache-mutate", ""},
	{"CARGO_HOME", ".cargo", ".global-cache", ""},
	{"RUSTUP_HOME", ".rustup", "", ""},
	{"GRADLE_USER_HOME", ".gradle", "", "gradlew"},
	{"", ".m2", "", "pom.xml"},
	{"", ".ivy2", "", ""},
	{"NUGET_PACKAGES", ".nuget", "", ""},
	{"", ".bundle", "cache", "Gemfile"},
	{"HEX_HOME", ".hex", "", "mix.exs"},
	{"CCACHE_DIR", ".ccache", "", ""},
	{"SCCACHE_DIR", "", "", ""},
}

// PrepareWritablePaths returns the paths that a confined program may write: the sandbox's own
// directories, toolCaches and confine.write. A confined tool cannot create its cache, so this
// creates the caches that the project uses.
func (b *Sandbox) PrepareWritablePaths() []string {
	pool := b.slot.pool
	paths := []string{b.Dir, b.Repo.GitDir, b.TempDir, b.CacheDir, b.slot.dataPath("build")}
	// Git LFS writes here even for `git status`.
	if lfs := filepath.Join(b.Repo.CommonDir, "lfs"); exists(lfs) {
		for _, name := range []string{"tmp", "objects"} {
			if os.MkdirAll(filepath.Join(lfs, name), 0o777) == nil {
				paths = append(paths, filepath.Join(lfs, name))
			}
		}
	}
	// A cache must not make the repository, other workspaces or approvals writable.
	protectedDirs := []string{pool.repo.Dir, pool.repo.CommonDir, b.Dir, ResolveSymlinks(pool.home.State)}
	for _, cache := range toolCaches {
		if cache.homePath == "" && !filepath.IsAbs(environ.Get(pool.env, cache.variable)) {
			continue
		}
		path := filepath.Join(filepath.SplitList(resolveUserDir(pool.env, cache.variable, cache.homePath))[0], cache.subpath)
		exposes := func(dir string) bool { return isWithin(ResolveSymlinks(path), dir) }
		if !filepath.IsAbs(path) || slices.ContainsFunc(protectedDirs, exposes) {
			continue
		}
		if cache.manifest != "" && exists(filepath.Join(b.Dir, cache.manifest)) {
			_ = os.MkdirAll(path, 0o700) // on failure the tool reports the error, as it would unconfined
		}
		if exists(path) && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	for _, path := range pool.policy.Confine.WritablePaths {
		paths = append(paths, pool.expandPath(path))
	}
	return paths
}

var (
	deniedLinePattern   = regexp.MustCompile(`(?im)^.*(?:permission denied|EACCES|invalid cross-device link).*$`)
	absolutePathPattern = regexp.MustCompile("(?:^|[\\s'\"`‘(=])(/[^\\s'\"`’:,)]+)")
)

// ExplainDenial returns a hint for the user if output, from a failed Run, suggests that confinement
// denied a write. Otherwise it returns "".
func (b *Sandbox) ExplainDenial(output string) string {
	lines := deniedLinePattern.FindAllString(output, 100)
	if !b.slot.pool.policy.Confine.Enabled || !proc.CanConfine() || len(lines) == 0 {
		return ""
	}
	const advice = "checks and workspace.setup may write only to their workspace, $TMPDIR, $HOP_CACHE and tool caches; " +
		"in hop.toml, add a path to confine.write or set confine.enabled = false"
	writable := b.PrepareWritablePaths()
	foundPath := false
	for _, line := range lines {
		// The last path is the denied file. An earlier one may be the program's name.
		if matches := absolutePathPattern.FindAllStringSubmatch(line, -1); len(matches) > 0 {
			path := matches[len(matches)-1][1]
			if foundPath = true; !slices.ContainsFunc(writable, func(dir string) bool { return isWithin(ResolveSymlinks(dir), ResolveSymlinks(path)) }) {
				return fmt.Sprintf("a write to %q was probably denied: %s", path, advice)
			}
		}
	}
	if foundPath {
		return ""
	}
	return "a write may have been denied: " + advice
}

const skipLFSVariable = "GIT_LFS_SKIP_SMUDGE=1"

// buildVariables set one build output directory for all projects. Content-addressed caches, such as
// GOCACHE, are not listed and stay shared.
var buildVariables = []string{
	"CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR",
	"UV_PROJECT_ENVIRONMENT", "MIX_BUILD_PATH", "MIX_BUILD_ROOT", "KBUILD_OUTPUT",
}

// searchVariables are the search paths for programs and modules.
var searchVariables = []string{
	"PATH", "PYTHONPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB", "CLASSPATH", "GOWORK", "BUNDLE_GEMFILE",
	"LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PKG_CONFIG_PATH",
}

// BuildEnv returns base adapted for a program in the sandbox. It adds the sandbox's variables,
// makes build output private, and maps search paths in the root or the calling workspace to this
// one.
func (b *Sandbox) BuildEnv(base []string) []string {
	overrides := []string{
		"HOP_ROOT=" + b.slot.pool.repo.Dir, "HOP_WORKSPACE=" + b.Dir, "HOP_CACHE=" + b.CacheDir, "TMPDIR=" + b.TempDir,
		"PORT=" + strconv.Itoa(b.Ports.First), "HOP_PORTS=" + b.Ports.String(),
	}
	if b.slot.pool.policy.Workspace.SkipLFS {
		overrides = append(overrides, skipLFSVariable)
	}
	// A landing that an agent starts inherits that agent's HOP_WORKSPACE.
	outerWorkspace := environ.Get(base, "HOP_WORKSPACE")
	var env []string
	for _, entry := range git.RemoveRepositoryVariables(base) {
		name, value, _ := strings.Cut(entry, "=")
		switch {
		case environ.Get(overrides, name) != "", name == "PWD", name == "OLDPWD":
			continue
		case name == "TMP", name == "TEMP", name == "GOTMPDIR":
			value = b.TempDir
		case slices.Contains(buildVariables, name) && value != "" && !filepath.IsLocal(value):
			value = b.slot.dataPath(filepath.Join("build", strings.ToLower(name)))
		case slices.Contains(searchVariables, name):
			paths := filepath.SplitList(value)
			for i, path := range paths {
				paths[i] = b.mapPath(outerWorkspace, b.mapRootPath(path))
			}
			value = strings.Join(paths, string(filepath.ListSeparator))
		case name == "VIRTUAL_ENV", name == "CONDA_PREFIX":
			if mapped := b.mapPath(outerWorkspace, b.mapRootPath(value)); mapped != value {
				if value = mapped; !exists(value) {
					continue
				}
			}
		}
		env = append(env, name+"="+value)
	}
	return append(env, overrides...)
}

// mapRootPath maps a path in the root to the corresponding path in the workspace.
func (b *Sandbox) mapRootPath(path string) string {
	root := b.slot.pool.repo.Dir
	if isWithin(root, environ.Get(b.slot.pool.env, "HOME")) {
		return path // a repository that contains HOME contains all of the user's tools
	}
	return b.mapPath(root, path)
}

// mapPath maps an absolute path under rootDir to the workspace, and returns any other path
// unchanged.
func (b *Sandbox) mapPath(rootDir, path string) string {
	if rootDir == "" || !filepath.IsAbs(path) {
		return path
	}
	for _, variant := range []string{path, ResolveSymlinks(path)} {
		if isWithin(rootDir, variant) {
			return b.Dir + variant[len(rootDir):]
		}
	}
	return path
}
