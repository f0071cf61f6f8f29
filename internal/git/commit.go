package git

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"hop/internal/usererr"
)

// Commit is the fields of a commit object that Hop uses.
type Commit struct {
	Hash       Hash
	Tree       Hash
	Parents    []Hash
	Author     string // "Name <email>"
	AuthorTime time.Time
	Message    string
}

// Subject returns the first line of the message.
func (c Commit) Subject() string {
	subject, _, _ := strings.Cut(c.Message, "\n")
	return subject
}

// ReadCommit reads the commit named hash.
func (r *Repo) ReadCommit(ctx context.Context, hash Hash) (Commit, error) {
	commits, err := r.queryCommits(ctx, "--max-count=1", string(hash))
	if err != nil {
		return Commit{}, err
	}
	return commits[0], nil
}

func (r *Repo) queryCommits(ctx context.Context, selection ...string) ([]Commit, error) {
	args := append([]string{"rev-list", "--no-commit-header", "--encoding=UTF-8", "--format=%H %T %P%n%at %an <%ae>%n%B%x00"}, selection...)
	out, err := r.runText(ctx, append(args, "--")...)
	if err != nil {
		return nil, err
	}
	var commits []Commit
	for _, record := range splitNUL([]byte(out)) {
		fields := strings.SplitN(strings.TrimPrefix(record, "\n"), "\n", 3)
		hashes := splitHashes(fields[0])
		if len(fields) != 3 || len(hashes) < 2 {
			return nil, fmt.Errorf("unexpected commit record %q", record)
		}
		timestamp, author, _ := strings.Cut(fields[1], " ")
		seconds, _ := strconv.ParseInt(timestamp, 10, 64) // Git prints nothing for a malformed date
		commits = append(commits, Commit{
			Hash: hashes[0], Tree: hashes[1], Parents: hashes[2:], Author: author, AuthorTime: time.Unix(seconds, 0), Message: strings.TrimSpace(fields[2]),
		})
	}
	return commits, nil
}

// IsAncestor reports whether commit is reachable from one of tips.
func (r *Repo) IsAncestor(ctx context.Context, commit Hash, tips ...Hash) (bool, error) {
	for _, tip := range tips {
		if err := r.runArgs(ctx, "merge-base", "--is-ancestor", string(commit), string(tip)); !hasExitCode(err, 1) {
			return err == nil, err
		}
	}
	return false, nil
}

// FindMergeBase returns the best common ancestor of commit and a merge of others, or "".
func (r *Repo) FindMergeBase(ctx context.Context, commit Hash, others ...Hash) (Hash, error) {
	base, err := r.runHash(ctx, invocation{args: appendHashes([]string{"merge-base", string(commit)}, others)})
	return base, ignoreExitCode(err, 1)
}

// ListIndependentCommits returns those of commits that no other member reaches.
func (r *Repo) ListIndependentCommits(ctx context.Context, commits []Hash) ([]Hash, error) {
	out, err := r.runText(ctx, appendHashes([]string{"merge-base", "--independent"}, commits)...)
	return splitHashes(out), err
}

func appendHashes(args []string, hashes []Hash) []string {
	for _, hash := range hashes {
		args = append(args, string(hash))
	}
	return args
}

func splitHashes(text string) (hashes []Hash) {
	for hash := range strings.FieldsSeq(text) {
		hashes = append(hashes, Hash(hash))
	}
	return hashes
}

// ReadAuthorEmail returns the email address that the user's own commits have as their author's.
func (r *Repo) ReadAuthorEmail(ctx context.Context) (string, error) {
	identity, err := r.runText(ctx, "var", "GIT_AUTHOR_IDENT")
	return ParseEmail(identity), err
}

// ParseEmail returns the address in an identity of the form "Name <email>".
func ParseEmail(identity string) string {
	_, email, _ := strings.Cut(identity, "<")
	email, _, _ = strings.Cut(email, ">")
	return email
}

// signingTimeout is long enough to type a passphrase or touch a key.
var signingTimeout = time.Minute

// CommitAsUser writes a commit with the identity in settings, signed if they require it. It updates
// no ref.
func (r *Repo) CommitAsUser(ctx context.Context, settings CommitSettings, tree Hash, parents []Hash, message string) (Hash, error) {
	args := []string{"commit-tree", string(tree)}
	for _, parent := range parents {
		args = append(args, "-p", string(parent))
	}
	if settings.config.find("commit.gpgsign").isTrue() { // commit-tree ignores commit.gpgSign
		args = append(args, "--gpg-sign")
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, signingTimeout, fmt.Errorf("the signing program timed out after %s", signingTimeout))
		defer cancel()
	}
	committer := settings.checkout
	if settings.isSwitched {
		gitDir, err := os.MkdirTemp("", "hop-commit-")
		if err != nil {
			return "", err
		}
		defer os.RemoveAll(gitDir)
		if committer, err = settings.createGitDir(committer.Dir, gitDir, "", map[string]string{"HEAD": string(parents[0]) + "\n"}); err != nil {
			return "", err
		}
		committer = committer.WithEnv("GIT_OBJECT_DIRECTORY=" + filepath.Join(r.CommonDir, "objects"))
	}
	commit, err := committer.runHash(ctx, invocation{args: args, stdin: strings.NewReader(message), config: []string{"i18n.commitEncoding=UTF-8"}})
	if err != nil {
		return "", newIdentityError(err)
	}
	return commit, nil
}

func newIdentityError(cause error) error {
	return usererr.New(usererr.Failed, "cannot commit with your Git identity: %w", cause).
		WithHint("verify that `git commit` works in this repository (user.name, user.email, your signing key)")
}

// listCommits runs `git rev-list` with args and returns the hashes that it prints.
func (r *Repo) listCommits(ctx context.Context, args ...string) ([]Hash, error) {
	out, err := r.runText(ctx, slices.Concat([]string{"rev-list"}, args, []string{"--"})...)
	return splitHashes(out), err
}

// ListFirstParents returns commit and its first-parent ancestors, at most limit in total.
func (r *Repo) ListFirstParents(ctx context.Context, commit Hash, limit int) ([]Hash, error) {
	return r.listCommits(ctx, "--first-parent", fmt.Sprint("--max-count=", limit), string(commit))
}

// ReadCommits reads the commits named by hashes, in that order and without duplicates.
func (r *Repo) ReadCommits(ctx context.Context, hashes []Hash) ([]Commit, error) {
	if len(hashes) == 0 {
		return nil, nil
	}
	return r.queryCommits(ctx, appendHashes([]string{"--no-walk=unsorted"}, hashes)...)
}

// ListCommitsSince returns the commits reachable from HEAD that were committed after since.
func (r *Repo) ListCommitsSince(ctx context.Context, since time.Time) ([]Commit, error) {
	return r.queryCommits(ctx, fmt.Sprint("--max-age=", since.Unix()), "HEAD")
}

// FindLastCommit returns the newest commit that changed path, or the zero Commit.
func (r *Repo) FindLastCommit(ctx context.Context, path string) (Commit, error) {
	hash, err := r.runHash(ctx, invocation{args: []string{"rev-list", "--max-count=1", "HEAD", "--", path}})
	if err != nil || hash == "" {
		return Commit{}, err
	}
	return r.ReadCommit(ctx, hash)
}

// ReadOnelineLog returns the output of `git log --oneline`.
func (r *Repo) ReadOnelineLog(ctx context.Context) (string, error) {
	return r.runText(ctx, "log", "--oneline")
}
