// Package policy owns hop.toml: parsing it, suggesting one for a project, and storing the
// version that the user approved.
package policy

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"hop/internal/pathname"
)

// FileName is the name of the policy file in the root of a repository.
const FileName = "hop.toml"

// The values of Land.RootMode.
const (
	RootBranch = "branch" // move the branch, the index and the files together
	RootFiles  = "files"  // write the files without changing HEAD or the index
)

const defaultCheckTimeout = Duration(10 * time.Minute)

// Policy is a valid hop.toml with every default filled in. See [setting] for the struct tags.
type Policy struct {
	Exists     bool                // false when there is no file and these are the defaults
	Checks     []Check             `key:"check"`
	Components map[string][]string `key:"components"` // name to globs
	Land       Land                `key:"land"`
	Risk       Risk                `key:"risk"`
	Workspace  Workspace           `key:"workspace"`
	Snapshot   Snapshot            `key:"snapshot"`
	Processes  Processes           `key:"processes"`
	Confine    Confine             `key:"confine"`
	Claims     Claims              `key:"claims"`
	Records    Records             `key:"records"`
}

// Check is a shell command that must pass before work lands.
type Check struct {
	Name    string   `key:"name" format:"name"`
	Command string   `key:"run" format:"command"`
	Timeout Duration `key:"timeout" min:"1"`
	Paths   []string `key:"paths" format:"glob"` // if empty, every change requires the check
}

// Land configures how proposals are accepted.
type Land struct {
	Auto              bool     `key:"auto"`                    // land at the end of a turn
	RootMode          string   `key:"root" format:"root"`      // RootBranch or RootFiles
	MaxParallelChecks int      `key:"lanes" min:"1" max:"256"` // limit on concurrent checks
	MaxRetries        int      `key:"retries" max:"100"`       // limit on how often a failure is returned to the agent
	ProtectedGlobs    []string `key:"protected" format:"glob"` // changes to matching paths need the user's approval
	RequireApproval   bool     `key:"approval"`                // every proposal needs the user's approval
}

// Risk holds the limits above which a proposal needs the user's approval. Zero is no limit.
type Risk struct {
	MaxFiles        int `key:"max_files"`
	MaxLines        int `key:"max_lines"`
	MaxDeletedFiles int `key:"max_deleted_files"`
}

// Workspace configures how workspaces are created, set up and recycled.
type Workspace struct {
	Dir               string   `key:"dir" format:"line"` // empty for the user's data directory
	SetupCommand      string   `key:"setup" format:"command"`
	SetupInputs       []string `key:"setup_inputs" format:"glob"` // a change to a matching file reruns SetupCommand
	SetupTimeout      Duration `key:"setup_timeout" min:"1"`
	PreservedPatterns []string `key:"keep" format:"pattern"`    // gitignore patterns that survive recycling
	IncludePatterns   []string `key:"include" format:"pattern"` // gitignore patterns, added to .worktreeinclude
	PoolSize          int      `key:"pool" max:"1000"`          // maximum number of idle workspaces
	PortCount         int      `key:"ports" min:"1" max:"1000"` // number of ports reserved for each workspace
	IdleTimeout       Duration `key:"idle" min:"1"`             // an unused workspace is reclaimed after this
	SkipLFS           bool     `key:"skip_lfs"`
}

// Snapshot configures the limits and the change detection of snapshots.
type Snapshot struct {
	MaxFileSize  Size `key:"max_file_size" min:"1"`
	MaxTotalSize Size `key:"max_total_size" min:"1"`
	MaxFiles     int  `key:"max_files" min:"1"`
	Watch        bool `key:"watch"` // find changes with a file watcher
}

// Processes configures how an agent's processes are stopped.
type Processes struct {
	ExcludedPrograms []string `key:"spare" format:"name"` // programs that are not stopped, added to the built-in list
	GracePeriod      Duration `key:"grace"`               // delay between SIGTERM and SIGKILL
}

// Confine restricts the paths that checks and the setup command can write.
type Confine struct {
	Enabled       bool     `key:"enabled"`
	WritablePaths []string `key:"write" format:"name"` // in addition to the defaults
}

// Claims lists the selectors that only one task may claim at a time.
type Claims struct {
	Exclusive []string `key:"exclusive" format:"selector"`
}

// Records configures how prompts and output are stored.
type Records struct {
	Retention Duration `key:"retention"` // zero means no expiry
	Encrypt   bool     `key:"encrypt"`
}

// Default returns the policy of a repository that has no hop.toml.
func Default() *Policy {
	return &Policy{
		Land: Land{Auto: true, RootMode: RootBranch, MaxParallelChecks: 4, MaxRetries: 3},
		Risk: Risk{MaxFiles: 500, MaxLines: 50_000, MaxDeletedFiles: 50},
		Workspace: Workspace{
			SetupInputs: []string{
				"**/go.{mod,sum,work}",
				"**/{package.json,package-lock.json,npm-shrinkwrap.json,.npmrc}",
				"**/{pnpm-lock.yaml,pnpm-workspace.yaml,yarn.lock,.yarnrc.yml,bun.lock,bun.lockb}",
				"**/{pyproject.toml,uv.lock,poetry.lock,Pipfile,Pipfile.lock,setup.py,setup.cfg}",
				"**/{requirements*.txt,requirements/*.txt}",
				"**/{Cargo.toml,Cargo.lock,Gemfile,Gemfile.lock,composer.json,composer.lock}",
				"**/{pom.xml,*.gradle,*.gradle.kts,mix.exs,mix.lock}",
			},
			SetupTimeout: Duration(15 * time.Minute),
			PoolSize:     4,
			PortCount:    10,
			IdleTimeout:  Duration(72 * time.Hour),
		},
		Snapshot:  Snapshot{MaxFileSize: 100e6, MaxTotalSize: 1e9, MaxFiles: 50_000, Watch: true},
		Processes: Processes{GracePeriod: Duration(5 * time.Second)},
		Confine:   Confine{Enabled: true},
	}
}

// IsRequired reports whether a proposal that changes the paths in changed must pass c.
func (c Check) IsRequired(changed []string) bool {
	return len(c.Paths) == 0 || slices.ContainsFunc(changed, func(path string) bool { return MatchGlobs(c.Paths, path) })
}

// FilterProtectedPaths returns the paths in changed that need the user's approval. hop.toml and
// .worktreeinclude always do. Matching ignores case and Unicode normalisation, as a file system may.
func (p *Policy) FilterProtectedPaths(changed []string) []string {
	var protected, foldedGlobs []string
	for _, glob := range append([]string{FileName, ".worktreeinclude"}, p.Land.ProtectedGlobs...) {
		foldedGlobs = append(foldedGlobs, pathname.Fold(glob))
	}
	for _, path := range changed {
		// Folding changes the meaning of a character class such as [!a-z], so try both forms.
		if MatchGlobs(p.Land.ProtectedGlobs, path) || MatchGlobs(foldedGlobs, pathname.Fold(path)) {
			protected = append(protected, path)
		}
	}
	return protected
}

// FindComponents returns the sorted names of the components that contain path.
func (p *Policy) FindComponents(path string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.Components)), func(name string) bool { return !MatchGlobs(p.Components[name], path) })
}

// MatchGlobs reports whether any of globs matches path or one of its parent directories. Both
// are slash-separated and relative to the repository's root.
func MatchGlobs(globs []string, path string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		glob = strings.Trim(strings.TrimPrefix(glob, "./"), "/")
		return doublestar.MatchUnvalidated(glob, path) || doublestar.MatchUnvalidated(glob+"/**", path)
	})
}
