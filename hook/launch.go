package hook

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"hop/internal/usererr"
)

// MaxLaunchPromptBytes limits Launch.Prompt. The prompt is passed as an argument, so that it is
// never written to disk, and Linux limits an argument to 128 KiB.
const MaxLaunchPromptBytes = 120 << 10

// Launch is a request to start an agent.
type Launch struct {
	// Args is the command line. Args[0] is the program, preferably as a path.
	Args []string
	// Env is the agent's complete environment, including HOP_SOCKET.
	Env []string
	// Dir is the agent's working directory, inside its workspace.
	Dir string
	// Root is the user's checkout.
	Root string
	// Cwd is the user's working directory. Relative settings paths are resolved against it, or
	// against Dir if it is "".
	Cwd string
	// HookCommand runs hop-hook by an absolute path. It must be stable across launches, because
	// Codex requires a new approval whenever it changes.
	HookCommand []string
	// StateDir is a private directory that persists across launches.
	StateDir string
	// TempDir is a private directory that exists for the duration of the launch.
	TempDir string
	// Prompt, if set, is sent as the first prompt. Args must not contain a different one.
	Prompt string
	// Resume, if set, is the id of the conversation to resume. Args may be those of the first
	// launch: their prompt and conversation selection are removed. If Prompt is "", the agent runs
	// interactively even if Args selects a headless run.
	Resume string
	// Confined is true if Hop restricts the paths that the agent can write.
	Confined bool
}

// PreparedLaunch is a Launch with Hop's hooks injected.
type PreparedLaunch struct {
	// Args is the command line, starting with the program.
	Args []string
	Env  []string
	// Headless is true if Args selects a non-interactive run.
	Headless bool
	// Prompt is the first prompt on the command line, if any, for a run that will not report it.
	// See [Traits.HeadlessReportsPrompt].
	Prompt string
	// Passthrough is true if the command starts no conversation, as with --help or a login. Args
	// and Env are then unchanged, and no attempt is needed.
	Passthrough bool
	// MustTypePrompt is true if Prompt is not in Args, and must be typed once the agent has loaded.
	// See [Traits.LoadingTexts].
	MustTypePrompt bool
	// WritablePaths are the harness's state paths, which must stay writable under confinement.
	WritablePaths []string
	// Warnings are messages for the user, set by Preflight.
	Warnings []string
}

// launchBuilder is the mutable state of Prepare and Preflight.
type launchBuilder struct {
	Launch
	harness        *Harness
	args           []string // excludes the program
	env            environment
	headless       bool
	mustTypePrompt bool
	warnings       []string
}

// IsPassthrough reports whether args, which starts with the program, starts no conversation. A
// caller can check it before creating a workspace.
func (h *Harness) IsPassthrough(args []string) bool {
	return h.cli.findWord(args[1:], "-h --help --version "+h.cli.passthrough) != ""
}

// Prepare injects Hop's hooks into request, in addition to the user's hooks. It writes only under
// StateDir and TempDir, and never writes the prompt. It fails if the command line would prevent the
// hooks from running.
func (h *Harness) Prepare(request Launch) (PreparedLaunch, error) {
	if h.IsPassthrough(request.Args) {
		return PreparedLaunch{Args: request.Args, Env: request.Env, Passthrough: true}, nil
	}
	l := h.newLaunchBuilder(request)
	if err := l.validate(); err != nil {
		return PreparedLaunch{}, err
	}
	prompt, err := l.extractPrompt()
	if err != nil {
		return PreparedLaunch{}, err
	}
	var writable []string
	if l.Confined {
		writable = l.createStatePaths()
	}
	l.env.set(injectedVariable, h.Name)
	if err := h.injectHooks(l); err != nil {
		return PreparedLaunch{}, err
	}
	args := append([]string{request.Args[0]}, l.args...)
	return PreparedLaunch{Args: args, Env: l.env, Headless: l.headless, Prompt: prompt, MustTypePrompt: l.mustTypePrompt, WritablePaths: writable}, nil
}

// Preflight checks, before a workspace exists, that request will start and run Hop's hooks.
// request.Dir is the corresponding directory of the user's checkout, and TempDir is ignored. If
// hooks are disabled or unapproved, the error's hint has the setup step; if the agent is about to
// prompt for it, a warning does. The result has no Args and no Env.
func (h *Harness) Preflight(ctx context.Context, request Launch) (_ PreparedLaunch, err error) {
	if _, err := exec.LookPath(request.HookCommand[0]); err != nil {
		return PreparedLaunch{}, usererr.New(usererr.NotFound, "the agent could not run Hop's hook: %w", err).WithHint("reinstall Hop")
	}
	if err := os.MkdirAll(request.StateDir, 0o700); err != nil {
		return PreparedLaunch{}, err
	}
	if request.TempDir, err = os.MkdirTemp(request.StateDir, "preflight"); err != nil {
		return PreparedLaunch{}, err
	}
	defer os.RemoveAll(request.TempDir)
	prepared, err := h.Prepare(request)
	if prepared.Args, prepared.Env = nil, nil; err != nil || prepared.Passthrough || h.preflight == nil {
		return prepared, err
	}
	l := h.newLaunchBuilder(request)
	l.headless = prepared.Headless
	err = h.preflight(ctx, l)
	prepared.Warnings = l.warnings
	return prepared, err
}

func (h *Harness) newLaunchBuilder(request Launch) *launchBuilder {
	l := &launchBuilder{Launch: request, harness: h, args: slices.Clone(request.Args[1:]), env: slices.Clone(request.Env)}
	l.headless = l.hasWord(h.cli.headless)
	return l
}

// createStatePaths returns the harness's state paths. Landlock rules require existing paths, so it
// creates the directories among them; a .json path is a file, and is not created.
func (l *launchBuilder) createStatePaths() []string {
	paths := l.harness.listStatePaths(l)
	for _, path := range paths {
		if filepath.Ext(path) != ".json" {
			_ = os.MkdirAll(path, 0o700) // the harness reports a failure, as it would unconfined
		}
	}
	return paths
}

func (l *launchBuilder) validate() error {
	cli := l.harness.cli
	if flag := cli.findWord(l.args, cli.disableHooksFlags); flag != "" {
		return l.newHooksDisabledError(flag, "remove "+flag)
	}
	if flag := cli.findWord(l.args, cli.leavesWorkspace); flag != "" {
		return usererr.New(usererr.Usage, "%s would take %s out of the workspace that Hop gives it", flag, l.harness.Name).
			WithHint("remove %s", flag)
	}
	if len(l.Prompt) > MaxLaunchPromptBytes {
		return usererr.New(usererr.OverLimit, "the prompt is %d bytes, and the limit for a command line is %d", len(l.Prompt), MaxLaunchPromptBytes).
			WithHint("put the text in a file and name the file in a shorter prompt")
	}
	if strings.ContainsRune(l.Prompt, 0) {
		return usererr.New(usererr.Invalid, "the prompt contains a NUL byte, which is invalid in a command line").
			WithHint("put the data in a file and name the file in the prompt")
	}
	return nil
}

// extractPrompt returns the first prompt. If Hop will add a prompt or a conversation selection, it
// removes the existing one from l.args.
func (l *launchBuilder) extractPrompt() (string, error) {
	cli := l.harness.cli
	existingPrompt, rest := cli.cutPrompt(l.args)
	switch {
	case l.Resume != "" && l.Prompt == "":
		l.args, l.headless = cli.removeHeadlessArgs(cli.removeResumeArgs(rest)), false
	case l.Resume != "":
		l.args = cli.removeResumeArgs(rest)
	case l.Prompt == "":
		return existingPrompt, nil
	case existingPrompt == "" || existingPrompt == l.Prompt:
		l.args = rest
	default:
		return "", usererr.New(usererr.Usage, "the arguments for %s already contain a prompt", l.harness.Name).
			WithHint("give only one prompt; if that was an option's value, write it as --option=value")
	}
	return l.Prompt, nil
}

// prependOption passes a non-empty value as flag=value, so that a leading dash is not parsed as a
// flag.
func (l *launchBuilder) prependOption(flag, value string) {
	if value != "" {
		l.prependFlags(flag + "=" + value)
	}
}

// addPromptFlag passes l.Prompt with the flag for the kind of run.
func (l *launchBuilder) addPromptFlag(headless, interactive string) {
	if l.headless {
		l.prependOption(headless, l.Prompt)
	} else {
		l.prependOption(interactive, l.Prompt)
	}
}

// hasWord reports whether l.args has a flag or subcommand that is one of words.
func (l *launchBuilder) hasWord(words string) bool {
	return l.harness.cli.findWord(l.args, words) != ""
}

// getFlagValues returns the values that l.args gives to any of flags, in order.
func (l *launchBuilder) getFlagValues(flags string) []string {
	return l.harness.cli.getFlagValues(l.args, flags)
}

// writeGeneratedFiles writes files for the harness to load, and returns their directory under
// StateDir. The directory is content-addressed, so concurrent launches can share it safely.
func (l *launchBuilder) writeGeneratedFiles(files map[string]string) (string, error) {
	dir := filepath.Join(l.StateDir, "hooks", ConversationKey(l.harness.Name, encodeJSON(files)))
	return dir, writeFiles(dir, files)
}

// newHooksDisabledError is the error for a launch whose prompts could not be recorded.
func (l *launchBuilder) newHooksDisabledError(cause, hint string) error {
	return usererr.New(usererr.Unsupported, "%s disables the hooks through which Hop records %s; nothing was started", cause, l.harness.Name).
		WithHint("%s", hint)
}

// prependFlags puts flags first, where no list flag can consume them as values.
func (l *launchBuilder) prependFlags(flags ...string) {
	l.args = append(flags, l.args...)
}

// appendPositional appends the non-empty values after "--", so that none is parsed as a flag.
func (l *launchBuilder) appendPositional(values ...string) {
	if values = slices.DeleteFunc(values, func(value string) bool { return value == "" }); len(values) > 0 {
		l.args = slices.Concat(l.args, []string{"--"}, values)
	}
}

func (l *launchBuilder) findWorkspaceRoot() string {
	return cmp.Or(findCheckoutRoot(l.Dir), l.Dir)
}

// userTarget returns the location of the user's settings in this launch's environment.
func (l *launchBuilder) userTarget() InstallTarget {
	return InstallTarget{Scope: User, Home: l.env.get("HOME"), Env: l.env, HookCommand: l.HookCommand}
}

// ReadVersion returns the first line of the program's --version output. That takes seconds for some
// harnesses, so it is cached in StateDir until the executable changes.
func (h *Harness) ReadVersion(ctx context.Context, request Launch) (string, error) {
	program, err := exec.LookPath(request.Args[0])
	if err != nil {
		return "", err
	}
	program, _ = filepath.Abs(program) // a relative result of LookPath is valid only in this directory
	info, err := os.Stat(program)
	if err != nil {
		return "", err
	}
	cacheKey := fmt.Sprintf("%d %d %d ", info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano())
	cachePath := filepath.Join(request.StateDir, "versions", ConversationKey(h.Name, program))
	if version, ok := strings.CutPrefix(readLine(cachePath), cacheKey); ok {
		return version, nil
	}

	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, "--version")
	// In the user's checkout the program might read the project's settings, or write files.
	cmd.Dir, cmd.Env, cmd.WaitDelay = "/", request.Env, 100*time.Millisecond
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("run %s --version: %w", program, cmp.Or(ctx.Err(), err))
	}
	version, _, _ := strings.Cut(strings.TrimSpace(string(out)), "\n")
	return version, writeFile(cachePath, []byte(cacheKey+version))
}
