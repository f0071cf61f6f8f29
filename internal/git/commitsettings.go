package git

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// The hooks that `git commit` runs before it writes the commit, in order.
const (
	PreCommitHook            = "pre-commit"
	PrepareCommitMessageHook = "prepare-commit-msg"
	CommitMessageHook        = "commit-msg"
)

// CommitSettings is the configuration that the user's own `git commit` on one branch would use.
type CommitSettings struct {
	checkout *Repo  // the working tree that has the branch or, if none has, the user's
	branch   string // "" for a detached HEAD
	config   configEntries
	// isSwitched means that config differs from what Git reads in checkout, which is on another branch.
	isSwitched bool
	// branchHookFiles is the branch's version of each tracked hook file that differs in checkout, by
	// path. It has the zero Entry for a file that the branch lacks.
	branchHookFiles map[string]Entry
}

// ReadCommitSettings reads the settings for a commit on branch, or on r's detached HEAD if branch
// is "". It runs one process, unless r is on another branch and the configuration depends on that.
func (r *Repo) ReadCommitSettings(ctx context.Context, branch string) (CommitSettings, error) {
	s := CommitSettings{checkout: r.OrFallback().withLogicalGitDir(), branch: branch}
	var err error
	if s.config, err = s.checkout.listConfig(ctx); err != nil || branch == "" || !slices.ContainsFunc(s.config, dependsOnCheckout) {
		return s, err
	}
	current, err := s.checkout.ReadCurrentBranch(ctx)
	if err != nil || current == branch {
		return s, err
	}
	// Delivery reports a branch whose checkout is unusable, as during a rebase.
	if checkout, _ := s.checkout.FindBranchCheckout(ctx, branch); checkout != nil {
		s.checkout = checkout.withLogicalGitDir()
		s.config, err = s.checkout.listConfig(ctx)
		return s, err
	}
	switched, err := s.checkout.switchConfigBranch(ctx, s.config, current, branch, 0)
	if s.config, s.isSwitched = switched, !slices.Equal(s.config, switched); err == nil {
		s.branchHookFiles, err = s.listBranchHookFiles(ctx)
	}
	return s, err
}

func dependsOnCheckout(e configEntry) bool {
	return strings.HasPrefix(e.key, "includeif.") || e.key == "extensions.worktreeconfig" || e.key == "core.hookspath" && !filepath.IsAbs(e.value)
}

// hooksDir returns core.hooksPath, or its default, as an absolute path.
func (s CommitSettings) hooksDir() string {
	if path := s.config.find("core.hookspath"); path.key != "" {
		return s.checkout.expandPath(cmp.Or(path.value, "/dev/null"), s.checkout.Dir)
	}
	return filepath.Join(s.checkout.CommonDir, "hooks")
}

// ListHooks lists, in order, the commit hooks that exist as a file or in Git's configuration.
func (s CommitSettings) ListHooks() []string {
	return slices.DeleteFunc([]string{PreCommitHook, PrepareCommitMessageHook, CommitMessageHook}, func(event string) bool {
		isConfigured := slices.ContainsFunc(s.config, func(e configEntry) bool {
			return strings.HasPrefix(e.key, "hook.") && strings.HasSuffix(e.key, ".event") && e.value == event
		})
		if entry, isOverridden := s.branchHookFiles[filepath.Join(s.config.find("core.hookspath").value, event)]; isOverridden {
			return !isConfigured && entry.Mode != ModeExecutable && entry.Mode != ModeSymlink
		}
		return !isConfigured && unix.Access(filepath.Join(s.hooksDir(), event), unix.X_OK) != nil
	})
}

// scissorsLine follows the comment prefix on the line that ends a message under commit.verbose.
const scissorsLine = " ------------------------ >8 ------------------------\n"

// CleanMessage returns what `git commit -m` commits if its hooks leave message, according to
// commit.cleanup and commit.verbose. It returns "" for a message that Git rejects as empty.
func (s CommitSettings) CleanMessage(message string) string {
	commentPrefix := "#"
	for _, e := range s.config {
		if (e.key == "core.commentchar" || e.key == "core.commentstring") && !strings.EqualFold(e.value, "auto") {
			commentPrefix = e.value
		}
	}
	if s.config.find("commit.verbose").isTrue() {
		if end := strings.Index("\n"+message, "\n"+commentPrefix+scissorsLine); end >= 0 {
			message = message[:end]
		}
	}
	mode := s.config.find("commit.cleanup").value
	if mode == "verbatim" {
		return message
	}
	var cleaned strings.Builder
	separator, hasContent := "", false
	for line := range strings.Lines(message) {
		switch line = strings.TrimRight(line, " \t\r\n"); {
		case mode == "strip" && strings.HasPrefix(line, commentPrefix):
		case line != "":
			cleaned.WriteString(separator + line + "\n")
			separator, hasContent = "", hasContent || !strings.HasPrefix(line, "Signed-off-by: ")
		case cleaned.Len() > 0:
			separator = "\n"
		}
	}
	if !hasContent {
		return ""
	}
	return cleaned.String()
}
