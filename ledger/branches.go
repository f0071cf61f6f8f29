package ledger

import (
	"errors"
	"maps"
	"slices"
)

// BranchesRenamed is the event whose data is a Renaming.
const BranchesRenamed EventKind = "branches.renamed"

// attemptBranchRenamed is the event that gives an attempt its branch's new name.
const attemptBranchRenamed EventKind = "attempt.branch_renamed"

// Renaming is a set of simultaneous renames, so two branches may swap names.
type Renaming struct {
	NewNames map[string]string `json:"new_names"` // by old name
	Records  []string          `json:"records"`   // identify the reflog entries that it accounts for
}

var branchHeads = []func(string) HeadName{AcceptedHead, TipHead, FilesHead, FormerFilesHead, PendingDeliveryHead}

// branchData is everything that the ledger stores under a branch's name.
type branchData struct {
	heads     []State // in the order of branchHeads
	displaced []State
	attempts  []Attempt
}

// RenameBranches moves the heads, displaced states and attempts of each branch to
// its new name. Undelivered work of a branch that is overwritten becomes displaced.
func (tx *Tx) RenameBranches(renaming Renaming) error {
	removed := map[string]branchData{}
	for oldName, newName := range renaming.NewNames {
		data, err := tx.removeBranch(oldName)
		if err != nil {
			return err
		}
		removed[newName] = data
	}
	for _, name := range slices.Sorted(maps.Keys(removed)) {
		if err := tx.insertBranch(name, removed[name]); err != nil {
			return err
		}
	}
	return tx.RecordEvent(BranchesRenamed, "", "", renaming)
}

func (tx *Tx) removeBranch(name string) (data branchData, err error) {
	for _, headName := range branchHeads {
		head, loadErr := tx.LoadHead(headName(name))
		data.heads, err = append(data.heads, head), errors.Join(err, loadErr, tx.SetHead(headName(name), ""))
	}
	var displacedErr, attemptsErr error
	data.displaced, displacedErr = tx.ListDisplaced(name)
	data.attempts, attemptsErr = tx.queryAll[Attempt](selectAttempts+`WHERE view ->> 'branch' = ? ORDER BY seq`, name)
	return data, errors.Join(err, displacedErr, attemptsErr)
}

func (tx *Tx) insertBranch(name string, data branchData) (err error) {
	if data.heads[0].ID != "" {
		overwritten, listErr := tx.ListUndelivered(name)
		data.displaced, err = append(data.displaced, overwritten...), listErr
		for i, headName := range branchHeads {
			err = errors.Join(err, tx.SetHead(headName(name), data.heads[i].ID))
		}
	}
	for _, state := range data.displaced {
		state.Branch = name
		err = errors.Join(err, tx.MarkDisplaced(state))
	}
	for _, attempt := range data.attempts {
		// A rename is not activity, so the attempt must not be listed as recent.
		err = errors.Join(err, tx.patchAttempt(attempt.ID, attemptBranchRenamed, patch{"branch": name}),
			tx.exec(`UPDATE attempts SET updated = ? WHERE id = ?`, attempt.UpdatedAt.UnixNano(), attempt.ID))
	}
	return err
}

// ListUndelivered returns the attempts' accepted states that have not reached branch, oldest first.
func (r Reader) ListUndelivered(branch string) ([]State, error) {
	tip, tipErr := r.LoadHead(TipHead(branch))
	head, headErr := r.LoadHead(AcceptedHead(branch))
	lineage, err := r.ListLineage(tip.ID, head)
	return slices.DeleteFunc(lineage, func(state State) bool { return state.Attempt == "" }), errors.Join(tipErr, headErr, err)
}

// ListTips returns the state at the TipHead of each branch whose name starts with prefix, newest first.
func (r Reader) ListTips(prefix string) ([]State, error) { return r.listHeads(TipHead(prefix)) }
