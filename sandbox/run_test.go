package sandbox

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hop/internal/proc"
	"hop/internal/usererr"
)

func TestResolveHome(t *testing.T) {
	t.Parallel()
	home, err := ResolveHome([]string{"HOME=/h", "XDG_DATA_HOME=relative", "XDG_STATE_HOME=/s", "TMPDIR=/var/folders/zz/long/T/"})
	requireNoError(t, err)
	requireEqual(t, home, Home{Data: "/h/.local/share/hop", State: "/s/hop", Temp: "/tmp"})
	home, err = ResolveHome([]string{"HOME=/h", "TMPDIR=/var/tmp/"})
	requireNoError(t, err)
	requireEqual(t, home.Temp, "/var/tmp")
	_, err = ResolveHome(nil)
	requireContains(t, requireError(t, err), "HOME")
}

func TestBuildEnv(t *testing.T) {
	t.Parallel()
	f := newFixture(t, projectFiles)
	sandbox, outer := f.acquire(), f.acquire()
	env := sandbox.BuildEnv([]string{
		"HOME=/h", "XDG_CACHE_HOME=/c", "GOCACHE=/g", "GIT_DIR=/r", "PORT=3000", "PWD=" + f.Dir, "TMP=/t", "HOP_WORKSPACE=" + outer.Dir,
		"PATH=" + f.Dir + "/.venv/bin:" + outer.Dir + "/bin:" + f.Dir + "2:/bin", "VIRTUAL_ENV=" + f.Dir + "/.venv",
		"CARGO_TARGET_DIR=/shared", "UV_PROJECT_ENVIRONMENT=.env",
	})
	requireElements(t, env,
		"HOME=/h", "XDG_CACHE_HOME=/c", "GOCACHE=/g", "TMP="+sandbox.TempDir, "UV_PROJECT_ENVIRONMENT=.env",
		"PATH="+sandbox.Dir+"/.venv/bin:"+sandbox.Dir+"/bin:"+f.Dir+"2:/bin", "CARGO_TARGET_DIR="+sandbox.slot.dataPath("build/cargo_target_dir"),
		"HOP_ROOT="+f.Dir, "HOP_WORKSPACE="+sandbox.Dir, "HOP_CACHE="+sandbox.CacheDir, "TMPDIR="+sandbox.TempDir,
		fmt.Sprint("PORT=", sandbox.Ports.First), fmt.Sprint("HOP_PORTS=", sandbox.Ports.First, "-", sandbox.Ports.First+9),
	)
}

func TestBuildOutputIsPrivateAndSurvivesRecycle(t *testing.T) {
	t.Parallel()
	f := newFixture(t, projectFiles)
	f.Env = append(f.Env, "CARGO_TARGET_DIR="+f.Home+"/target")
	f.reopenPool()
	sandbox := f.acquire()
	f.runInSandbox(sandbox, `mkdir "$CARGO_TARGET_DIR" && echo built >"$CARGO_TARGET_DIR/out"`)
	_, status := f.runInSandbox(f.acquire(), `cat "$CARGO_TARGET_DIR/out"`)
	requireEqual(t, status, 1)
	f.recycle(sandbox)
	output, _ := f.runInSandbox(f.acquire(), `cat "$CARGO_TARGET_DIR/out"`)
	requireEqual(t, output, "built")
}

func TestRunIsConfinedToWritablePaths(t *testing.T) {
	t.Parallel()
	if !proc.CanConfine() {
		t.Skip("this system cannot confine")
	}
	f := newFixture(t, files{"go.mod": "", "pnpm-lock.yaml": ""})
	f.Env = append(f.Env, "GOCACHE="+filepath.Dir(f.Dir))
	f.reopenPool()
	sandbox := f.acquireCheck()
	output, status := f.runInSandbox(sandbox, `touch new "$TMPDIR/x" "$HOP_CACHE/x" ~/.cache/x ~/go/pkg/x && ln new ~/.local/share/pnpm/x && git status --short`)
	requireEqual(t, fmt.Sprint(status, output), "0?? new")
	requireEqual(t, sandbox.ExplainDenial("sh: "+sandbox.Dir+"/script: Permission denied\nFAIL"), "")

	for _, path := range []string{f.Dir + "/x", f.CommonDir + "/x", f.Home + "/x"} {
		output, status = f.runInSandbox(sandbox, "touch "+path)
		requireEqual(t, status, 1)
		requireContains(t, sandbox.ExplainDenial(output), path, "confine.write")
	}
	f.policy.Confine.WritablePaths = []string{"~"}
	f.runInSandbox(sandbox, "touch ~/x")
	f.policy.Confine.Enabled = false
	f.runInSandbox(sandbox, `touch "$HOP_ROOT/x"`)
	requireExistence(t, true, "/", f.Home+"/x", f.Dir+"/x")
}

func TestTempDirIsShortPrivateAndRecreated(t *testing.T) {
	t.Parallel()
	f := newFixture(t, projectFiles)
	sandbox := f.acquire()
	info, err := os.Lstat(sandbox.TempDir)
	requireNoError(t, err)
	requireEqual(t, info.Mode().Perm(), 0o700)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", filepath.Join(sandbox.TempDir, strings.Repeat("s", 70)))
	requireNoError(t, err)
	requireNoError(t, listener.Close())

	requireNoError(t, os.Remove(sandbox.TempDir))
	opened, err := f.pool.Open(sandbox.Name)
	requireNoError(t, err)
	requireEqual(t, opened.TempDir == sandbox.TempDir && isDir(sandbox.TempDir), true)

	requireNoError(t, os.Remove(sandbox.TempDir))
	requireNoError(t, os.Symlink(f.Dir, sandbox.TempDir))
	defer os.Remove(sandbox.TempDir)
	opened, err = f.pool.Open(sandbox.Name)
	requireNoError(t, err)
	requireEqual(t, opened.TempDir != sandbox.TempDir && isDir(opened.TempDir) && opened.Ports == sandbox.Ports, true)
}

func TestPortInUseIsSkipped(t *testing.T) {
	t.Parallel()
	for _, host := range []string{"127.0.0.1", "[::1]"} {
		f := newFixture(t, projectFiles)
		sandbox := f.acquire()
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprint(host, ":", sandbox.Ports.Last))
		if err != nil {
			t.Logf("cannot listen on %s: %v", host, err)
			continue
		}
		f.recycle(sandbox)
		requireEqual(t, f.acquire().Ports.Contains(sandbox.Ports.Last), false)
		requireNoError(t, listener.Close())
	}
}

func TestPortsAreLeasedAcrossProjects(t *testing.T) {
	t.Parallel()
	f := newFixture(t, projectFiles)
	first := f.acquire()
	// Lease all other ports to a project whose record is unreadable.
	for _, ports := range []PortRange{{firstPort - 1, first.Ports.First - 1}, {first.Ports.Last + 1, firstPort + portCount}} {
		requireNoError(t, os.WriteFile(filepath.Join(f.home.leaseDir(), ports.String()), fmt.Appendf(nil, `{"record": %q}`, f.Home), 0o600))
	}
	firstPool := f.pool.Dir()
	f.policy.Workspace.PortCount = 3
	f.pool = NewPool(f.home, f.Repo.Repo, "another", f.policy, f.Env)
	_, err := f.pool.AcquireCheck(t.Context(), f.ResolveHash("HEAD"))
	requireEqual(t, usererr.Is(err, usererr.OverLimit), true)

	first.Release()
	requireNoError(t, os.RemoveAll(firstPool))
	requireElements(t, f.trimPool(), "stale lease of ports "+first.Ports.String())
	requireExistence(t, false, first.TempDir, "")
	requireEqual(t, f.acquireCheck().Ports.overlaps(first.Ports), true)
}
