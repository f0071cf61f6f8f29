package git

import (
	"cmp"
	"context"
	"os"
	"strings"
)

// BranchRef returns the full ref name of branch.
func BranchRef(branch string) string { return "refs/heads/" + branch }

// Resolve returns the hash of the object that revision names, or "" if there is none.
func (r *Repo) Resolve(ctx context.Context, revision string) (Hash, error) {
	if r.sharedReader != nil {
		return r.sharedReader.Resolve(ctx, revision)
	}
	return r.parseRevision(ctx, revision)
}

func (r *Repo) parseRevision(ctx context.Context, revision string) (Hash, error) {
	hash, err := r.runHash(ctx, invocation{args: []string{"rev-parse", "--quiet", "--verify", "--end-of-options", revision}})
	return hash, ignoreExitCode(err, 1)
}

// ReadCurrentBranch returns the branch that is checked out, or "" if HEAD is detached.
func (r *Repo) ReadCurrentBranch(ctx context.Context) (string, error) {
	// Reading the HEAD file avoids a Git process. With reftable storage it names ".invalid".
	head, _ := os.ReadFile(r.GitDir + "/HEAD")
	if branch, ok := strings.CutPrefix(string(head), "ref: "+BranchRef("")); ok && !strings.HasPrefix(branch, ".") {
		return strings.TrimSpace(branch), nil
	} else if isFullHash(strings.TrimSpace(string(head))) {
		return "", nil
	}
	ref, err := r.runText(ctx, "symbolic-ref", "--quiet", "HEAD")
	return strings.TrimPrefix(ref, BranchRef("")), ignoreExitCode(err, 1)
}

// ListBranches returns the names of the local branches.
func (r *Repo) ListBranches(ctx context.Context) ([]string, error) {
	out, err := r.runText(ctx, "for-each-ref", "--format=%(refname:lstrip=2)", BranchRef(""))
	return strings.Split(out, "\n"), err
}

// ListSharedRefsAt returns the full names of the tags and remote-tracking branches at each of commits.
func (r *Repo) ListSharedRefsAt(ctx context.Context, commits []Hash) (map[Hash][]string, error) {
	if len(commits) == 0 {
		return nil, nil
	}
	args := []string{"for-each-ref", "--format=%(if)%(*objectname)%(then)%(*objectname)%(else)%(objectname)%(end) %(refname)"}
	for _, commit := range commits {
		args = append(args, "--points-at="+string(commit))
	}
	out, err := r.runText(ctx, append(args, "refs/tags/", "refs/remotes/")...)
	refs := map[Hash][]string{}
	for line := range strings.Lines(out) {
		commit, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		refs[Hash(commit)] = append(refs[Hash(commit)], name)
	}
	return refs, err
}

// ResolveUpstream returns the tip of branch's upstream or, without one, of origin's branch of that name, or "".
func (r *Repo) ResolveUpstream(ctx context.Context, branch string) (Hash, error) {
	upstream, err := r.runText(ctx, "for-each-ref", "--format=%(upstream)", BranchRef(branch))
	if err != nil {
		return "", err
	}
	return r.Resolve(ctx, cmp.Or(upstream, "refs/remotes/origin/"+branch))
}

// SetRef updates ref to the object to, without dereferencing ref or checking its old value.
func (r *Repo) SetRef(ctx context.Context, ref string, to Hash) error {
	r.clearHopRefLock(ref)
	return r.runArgs(ctx, "update-ref", "--no-deref", ref, string(to))
}

// DeleteRef deletes ref without dereferencing it.
func (r *Repo) DeleteRef(ctx context.Context, ref string) error {
	r.clearHopRefLock(ref)
	return r.runArgs(ctx, "update-ref", "--no-deref", "-d", ref)
}

// ReadCommitBodies returns the message body of the commit at each ref under prefix, keyed by the
// ref's name without prefix. If names is not empty, it reads only those keys.
func (r *Repo) ReadCommitBodies(ctx context.Context, prefix string, names ...string) (map[string]string, error) {
	args := []string{"for-each-ref", "--format=%(refname) %(body)%00"}
	for _, name := range names {
		args = append(args, prefix+name)
	}
	if len(names) == 0 {
		args = append(args, prefix)
	}
	out, err := r.runText(ctx, args...)
	bodies := map[string]string{}
	for _, record := range splitNUL([]byte(out)) {
		name, body, _ := strings.Cut(strings.TrimPrefix(record, "\n"), " ")
		bodies[strings.TrimPrefix(name, prefix)] = body
	}
	return bodies, err
}

// hopRefPrefix is the prefix of all refs that Hop creates.
const hopRefPrefix = "refs/hop/"

// ListMissingObjects returns the members of objects that are not in the repository.
func (r *Repo) ListMissingObjects(ctx context.Context, objects []Hash) (missing []Hash, err error) {
	out, err := r.runOutput(ctx, invocation{args: []string{"cat-file", "--batch-check=%(objectname)", "--buffer"}, stdin: joinRecords(objects, '\n')})
	for line := range strings.Lines(string(out)) {
		if hash, ok := strings.CutSuffix(line, " missing\n"); ok {
			missing = append(missing, Hash(hash))
		}
	}
	return missing, err
}

// HasObjects reports whether all of objects are in the repository, without fetching any.
func (r *Repo) HasObjects(ctx context.Context, objects ...Hash) (bool, error) {
	missing, err := r.WithEnv("GIT_NO_LAZY_FETCH=1").ListMissingObjects(ctx, objects)
	return err == nil && len(missing) == 0, err
}

// HasTree reports whether tree and all objects in it are in the repository or are promisor objects.
func (r *Repo) HasTree(ctx context.Context, tree Hash) (bool, error) {
	// With --missing, newer versions of Git ignore a missing argument unless it must be peeled.
	err := r.runArgs(ctx, "rev-list", "--quiet", "--objects", "--missing=allow-promisor", string(tree)+"^{tree}", "--")
	return err == nil, ignoreExitCode(err, 128)
}
