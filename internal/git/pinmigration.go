package git

import (
	"context"
	"fmt"
	"strings"
)

// legacyPinPrefixes are the refs with which Hop 0.1 pinned commits.
var legacyPinPrefixes = []string{hopRefPrefix + "attempts/", hopRefPrefix + "adopted/", hopRefPrefix + "rescued/"}

// MigratePinRefs replaces the refs with which Hop 0.1 pinned commits with pins, and removes the
// parents and files from each commit under receiptPrefix. It pins every commit before it changes a ref,
// so it can be repeated after a crash. The caller must exclude other calls.
func (r *Repo) MigratePinRefs(ctx context.Context, receiptPrefix string) error {
	args := []string{"for-each-ref", "--format=%(refname)%00%(objectname)%00%(tree)%00%(parent)%00%(author)%00%(contents)%00", receiptPrefix}
	out, err := r.runText(ctx, append(args, legacyPinPrefixes...)...)
	if err != nil {
		return err
	}
	var pins []pin
	var commands []string
	var newObjects []Hash
	for record := range strings.SplitSeq(out+"\n", "\x00\n") {
		fields := strings.Split(record, "\x00")
		if len(fields) != 6 || fields[2] == "" { // not a commit
			continue
		}
		ref, commit, tree, parents, identity, message := fields[0], Hash(fields[1]), Hash(fields[2]), fields[3], fields[4], fields[5]
		switch {
		case !strings.HasPrefix(ref, receiptPrefix):
			commands = append(commands, fmt.Sprintf("delete %s %s", ref, commit))
		case parents == "" && tree == r.EmptyTree():
			continue
		default:
			// With the original identity and date, every clone computes the same commit.
			receipt, err := r.writeEmptyCommit(identity, strings.TrimSuffix(message, "\n"))
			if err != nil {
				return err
			}
			commands, newObjects = append(commands, fmt.Sprintf("update %s %s %s", ref, receipt, commit)), append(newObjects, receipt, r.EmptyTree())
		}
		label := strings.TrimPrefix(ref, hopRefPrefix)
		pins = append(pins, pin{commit, label[:min(len(label), maxPinLabelLength)]})
		r.clearHopRefLock(ref)
	}
	if len(pins) == 0 {
		return nil
	}
	if err := r.SyncObjects(newObjects); err != nil {
		return err
	}
	if err := r.appendPins(ctx, pins); err != nil {
		return err
	}
	err = r.run(ctx, invocation{args: []string{"update-ref", "--no-deref", "--stdin"}, config: refLockConfig, stdin: joinRecords(commands, '\n')})
	if err != nil {
		return err
	}
	return r.syncRefDirectories(append([]string{receiptPrefix}, legacyPinPrefixes...)...)
}
