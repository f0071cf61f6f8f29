package proc

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
)

// processEntry is one row of the process table.
type processEntry struct {
	ID
	parentPID           int
	sessionID           int
	name                string // the kernel's truncated command name
	isZombie            bool
	ownershipUnverified bool
}

// memberSet maps the pid of each live member of a tree to its entry.
type memberSet map[int]processEntry

// sortByStartTime returns the members, oldest first.
func (s memberSet) sortByStartTime() []processEntry {
	return slices.SortedFunc(maps.Values(s), func(a, b processEntry) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.PID, b.PID))
	})
}

// listMembers scans the tree once. The scan is not atomic: if isComplete is false, processes
// started or exited during it and a new one may be missing.
func (t *Tree) listMembers() (members memberSet, isComplete bool, err error) {
	if t.isEmpty.Load() || t.record.Reaper.Boot != bootID() {
		return nil, true, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.record.NoSubreaper && canListChildren() && t.record.Reaper.IsAlive() {
		members, isComplete = t.listDescendants()
	} else if members, isComplete, err = t.inferMembers(); err != nil {
		return nil, false, err
	}
	clear(t.knownMembers)
	for _, e := range members {
		if !e.ownershipUnverified {
			t.knownMembers[e.ID] = true
		}
	}
	return members, isComplete, nil
}

// listDescendants walks down from the reaper, so its cost is proportional to the tree's size. The
// kernel's children lists can skip a live process when another exits during the read, so an
// incomplete walk is repeated and the results are merged.
func (t *Tree) listDescendants() (members memberSet, isComplete bool) {
	const maxWalks = 4
	members = memberSet{}
	for range maxWalks {
		if t.walkChildren(t.record.Reaper.PID, members) {
			return members, true
		}
	}
	for id := range t.knownMembers {
		if e, alive := id.readLiveEntry(); alive {
			members[e.PID] = e
		}
	}
	return members, false
}

func (t *Tree) walkChildren(parent int, members memberSet) (isComplete bool) {
	pids, isComplete := listChildren(parent)
	for _, pid := range pids {
		e, err := readEntry(pid)
		switch {
		case err != nil || e.parentPID != parent:
			isComplete = false
		case e.isZombie:
			// The reaper reaps immediately, so a zombie child of it has only just exited, and its
			// children may have been reparented during this walk.
			isComplete = isComplete && parent != t.record.Reaper.PID
		default:
			members[pid] = e
			isComplete = t.walkChildren(pid, members) && isComplete
		}
	}
	return isComplete
}

// inferMembers selects the tree's members from one read of the whole process table.
func (t *Tree) inferMembers() (members memberSet, isComplete bool, err error) {
	table, err := readProcessTable()
	if err != nil {
		return nil, false, err
	}
	reaper := t.record.Reaper
	isReaperAlive := slices.ContainsFunc(table, func(e processEntry) bool { return e.ID == reaper })
	table = slices.DeleteFunc(table, func(e processEntry) bool { return e.isZombie || e.Start < reaper.Start || e.ID == reaper })
	children := map[int][]processEntry{}
	for _, e := range table {
		children[e.parentPID] = append(children[e.parentPID], e)
	}
	members = memberSet{}
	for _, e := range table {
		if t.knownMembers[e.ID] || isReaperAlive && (e.parentPID == reaper.PID || e.sessionID == reaper.PID) {
			members.addSubtree(e, children)
		}
	}
	t.addMarkedProcesses(members, table, children)
	// A member of the previous scan that has exited may have forked just before.
	isComplete = true
	for id := range t.knownMembers {
		isComplete = isComplete && members[id.PID].ID == id
	}
	return members, isComplete, nil
}

// addMarkedProcesses adds the non-members whose environment has the marker. Environments can be
// copied, so ownership is unverified for one outside both the tree's session and its directory.
func (t *Tree) addMarkedProcesses(members memberSet, table []processEntry, children map[int][]processEntry) {
	hasMarker := map[ID]bool{}
	for _, e := range table {
		if member, ok := members[e.PID]; ok && !member.ownershipUnverified {
			continue
		}
		isMarked, isCached := t.hasMarker[e.ID]
		if !isCached {
			env := readEnviron(e.PID)
			if len(env) == 0 {
				continue // the environment reads as empty during an exec
			}
			isMarked = slices.Contains(env, t.record.formatMarker())
		}
		if hasMarker[e.ID] = isMarked; isMarked {
			e.ownershipUnverified = e.sessionID != t.record.Reaper.PID && !isWithin(t.record.Dir, readCwd(e.PID))
			members.addSubtree(e, children)
		}
	}
	t.hasMarker = hasMarker
}

// addSubtree adds e and its descendants, which inherit e.ownershipUnverified.
func (s memberSet) addSubtree(e processEntry, children map[int][]processEntry) {
	if member, ok := s[e.PID]; ok && (e.ownershipUnverified || !member.ownershipUnverified) {
		return
	}
	s[e.PID] = e
	for _, child := range children[e.PID] {
		child.ownershipUnverified = e.ownershipUnverified
		s.addSubtree(child, children)
	}
}

func isWithin(dir, path string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}
