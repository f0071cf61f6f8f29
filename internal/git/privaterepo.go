package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hop/internal/shellquote"
)

// PrivateRepo is a temporary repository in which commit hooks run. It reads the user's objects
// through an alternate, and has copies of the refs and the configuration, so that a hook's Git
// commands modify none of them. It replaces the .git file of a linked working tree until Close.
type PrivateRepo struct {
	worktree *Repo
	gitDir   string
	tree     Hash     // staged, and present in the user's repository
	env      []string // what hooks receive in addition to the user's environment
}

// StagedCommit is a commit that `git commit` is about to make.
type StagedCommit struct {
	Tree    Hash
	Parents []Hash
	Message string
}

// NewPrivateRepo presents commit as staged in r, a linked working tree whose files and index are
// those of commit.Tree.
func (r *Repo) NewPrivateRepo(ctx context.Context, settings CommitSettings, commit StagedCommit) (_ *PrivateRepo, err error) {
	p := &PrivateRepo{worktree: r, gitDir: filepath.Join(r.Dir, ".git"), tree: commit.Tree}
	defer func() {
		if err != nil {
			err = errors.Join(err, p.Close())
		}
	}()
	if err := os.RemoveAll(p.gitDir); err != nil {
		return nil, err
	}
	files, err := r.formatRefFiles(ctx, settings.branch, commit.Parents[0])
	if err != nil {
		return nil, err
	}
	files["objects/info/alternates"] = filepath.Join(r.CommonDir, "objects") + "\n"
	files[messageFile] = commit.Message
	if len(commit.Parents) > 1 {
		files["MERGE_HEAD"] = strings.Join(appendHashes(nil, commit.Parents[1:]), "\n") + "\n"
		files["MERGE_MSG"], files["MERGE_MODE"] = commit.Message, "no-ff"
	}
	hooksPath, copiedPaths, err := settings.installHooks(ctx, r)
	if err != nil {
		return nil, fmt.Errorf("copy the hooks in %s: %w", settings.hooksDir(), err)
	}
	excluded, err := readLine(filepath.Join(r.CommonDir, "info", "exclude"))
	if err != nil {
		return nil, err
	}
	files["info/exclude"] = formatExcludeFile(excluded, copiedPaths)
	private, err := settings.createGitDir(r.Dir, p.gitDir, hooksPath, files)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(p.copyFiles(r.GitDir, "index", "sharedindex.*", "info/sparse-checkout"), p.copyFiles(r.CommonDir, "shallow", "description", "info/*")); err != nil {
		return nil, err
	}
	identity, err := private.runText(ctx, "var", "GIT_AUTHOR_IDENT")
	if err != nil {
		return nil, newIdentityError(err)
	}
	name, _, _ := strings.Cut(identity, " <")
	_, date, _ := strings.Cut(identity, "> ")
	p.env = append(listConfigVariables(p.gitDir), "GIT_AUTHOR_NAME="+name, "GIT_AUTHOR_EMAIL="+ParseEmail(identity), "GIT_AUTHOR_DATE=@"+date,
		"GIT_INDEX_FILE=.git/index", "GIT_EDITOR=:")
	return p, nil
}

const messageFile = "COMMIT_EDITMSG"

// formatRefFiles returns the files, by name, of a Git directory that has r's shared refs and HEAD at
// head, on branch unless that is "". They are in the files format, whichever format r has.
func (r *Repo) formatRefFiles(ctx context.Context, branch string, head Hash) (map[string]string, error) {
	files := map[string]string{"HEAD": string(head) + "\n"}
	var packed strings.Builder
	err := r.visitRecords(ctx, invocation{args: []string{"for-each-ref", "--format=%(objectname) %(refname) %(symref)"}}, '\n', func(record string) {
		switch fields := strings.Fields(record); {
		case fields[1] == "refs/stash", strings.HasPrefix(fields[1], "refs/hop/"):
		case len(fields) > 2:
			files[fields[1]] = "ref: " + fields[2] + "\n"
		default:
			packed.WriteString(fields[0] + " " + fields[1] + "\n")
		}
	})
	if files["packed-refs"] = packed.String(); branch != "" {
		files["HEAD"], files[BranchRef(branch)] = "ref: "+BranchRef(branch)+"\n", files["HEAD"]
	}
	return files, err
}

// copyFiles copies the regular files under dir that match patterns, unless p has them already.
func (p *PrivateRepo) copyFiles(dir string, patterns ...string) error {
	for _, source := range globPaths(dir, patterns...) {
		if info, err := os.Stat(source); err == nil && info.Mode().IsRegular() {
			if err := CopyFile(source, p.gitDir+strings.TrimPrefix(source, dir)); err != nil && !os.IsExist(err) {
				return err
			}
		}
	}
	return nil
}

// layoutKeys describe the user's Git directory, or start background processes. createGitDir sets its
// own values.
var layoutKeys = []string{
	"core.repositoryformatversion", "core.bare", "core.worktree", "core.hookspath", "core.splitindex", "core.fsmonitor", "lfs.storage",
	"extensions.objectformat", "extensions.compatobjectformat", "extensions.refstorage", "extensions.worktreeconfig", "extensions.relativeworktrees",
}

// createGitDir creates gitDir with files and with s's configuration, and returns it as the
// repository of the working tree dir. Includes are already expanded, because their conditions would
// have other results there.
func (s CommitSettings) createGitDir(dir, gitDir, hooksPath string, files map[string]string) (*Repo, error) {
	for _, entry := range s.config {
		name := "config.system"
		switch entry.scope {
		case "command": // inherited through the environment
			continue
		case "global":
			name = "config.global"
		case "local", "worktree":
			name = "config"
		}
		if !entry.isInclude() && !slices.Contains(layoutKeys, entry.key) {
			files[name] += entry.format()
		}
	}
	for _, setting := range [][2]string{
		{"core.repositoryformatversion", "1"}, {"extensions.objectformat", s.checkout.ObjectFormat}, {"core.hookspath", hooksPath},
		{"core.splitindex", "false"}, {"gc.auto", "0"}, {"maintenance.auto", "false"},
		{"lfs.storage", s.checkout.expandPath(cmp.Or(s.config.find("lfs.storage").value, "lfs"), s.checkout.CommonDir)},
	} {
		if setting[1] != "" {
			files["config"] += configEntry{key: setting[0], value: setting[1], hasValue: true}.format()
		}
	}
	for name, content := range files {
		path := filepath.Join(gitDir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			return nil, err
		}
	}
	private := s.checkout.AtWorktree(dir, gitDir).WithEnv(listConfigVariables(gitDir)...)
	private.CommonDir = gitDir
	return private, os.MkdirAll(filepath.Join(gitDir, "refs"), 0o700)
}

// listConfigVariables returns the variables that select the configuration files of createGitDir.
func listConfigVariables(gitDir string) []string {
	return []string{"GIT_CONFIG_SYSTEM=" + filepath.Join(gitDir, "config.system"), "GIT_CONFIG_GLOBAL=" + filepath.Join(gitDir, "config.global")}
}

// FormatHookCommand returns a shell command that runs the hooks for event in the working tree's
// root directory, with the arguments and the environment of `git commit -m`.
func (p *PrivateRepo) FormatHookCommand(event string) string {
	words := slices.Concat([]string{"env"}, p.env, []string{p.worktree.program, "hook", "run", "--ignore-missing", event, "--"})
	switch event {
	case PrepareCommitMessageHook:
		words = append(words, ".git/"+messageFile, "message")
	case CommitMessageHook:
		words = append(words, ".git/"+messageFile)
	}
	for i, word := range words {
		words[i] = shellquote.Quote(word)
	}
	return strings.Join(words, " ")
}

// ReadMessage returns the commit message as the hooks have left it.
func (p *PrivateRepo) ReadMessage() (string, error) {
	root, err := os.OpenRoot(p.worktree.Dir) // a link must not put another file in the message
	if err != nil {
		return "", err
	}
	defer root.Close()
	message, err := root.ReadFile(".git/" + messageFile)
	return string(message), err
}

// withPrivateIndex returns a Repo that has p's index and objects, but not p's configuration, in
// which a confined hook could have named a program for Git to run.
func (p *PrivateRepo) withPrivateIndex() *Repo {
	return p.worktree.WithEnv("GIT_INDEX_FILE="+filepath.Join(p.gitDir, "index"), "GIT_OBJECT_DIRECTORY="+filepath.Join(p.gitDir, "objects"))
}

// ReadUnstagedPatch returns the changes to tracked files that the hooks have not staged.
func (p *PrivateRepo) ReadUnstagedPatch(ctx context.Context) ([]byte, error) {
	return p.withPrivateIndex().runOutput(ctx, invocation{args: []string{"diff-files", "--patch", "--ignore-submodules"}})
}

// ImportStagedTree returns the tree that is staged, after it has copied and synced that tree's new
// objects to the user's repository.
func (p *PrivateRepo) ImportStagedTree(ctx context.Context) (Hash, error) {
	private := p.withPrivateIndex()
	tree, err := private.runHash(ctx, invocation{args: []string{"write-tree"}, config: []string{noSyncConfig, "core.splitIndex=false"}})
	if err != nil || tree == p.tree {
		return tree, err
	}
	objects, err := private.listCommits(ctx, "--objects", "--no-object-names", string(tree), "--not", string(p.tree))
	if err != nil {
		return "", err
	}
	pack, err := private.runOutput(ctx, invocation{args: []string{"pack-objects", "--quiet", "--stdout", "--window=0"}, stdin: joinRecords(objects, '\n')})
	if err != nil {
		return "", err
	}
	if err := p.worktree.run(ctx, invocation{args: []string{"unpack-objects", "-q"}, stdin: bytes.NewReader(pack)}); err != nil {
		return "", err
	}
	// unpack-objects hashes each object again, so one that was corrupt is now missing.
	if missing, err := p.worktree.ListMissingObjects(ctx, objects); err != nil || len(missing) > 0 {
		return "", cmp.Or(err, fmt.Errorf("the staged tree %s has %d corrupt objects", tree.Short(), len(missing)))
	}
	p.tree = tree
	return tree, p.worktree.SyncObjects(objects)
}

// Close deletes the repository, and links the working tree to the user's repository again.
func (p *PrivateRepo) Close() error {
	if err := os.RemoveAll(p.gitDir); err != nil {
		return err
	}
	return writeLine(p.gitDir, "gitdir: "+p.worktree.GitDir)
}
