package snapshot

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Limits restricts the untracked files in a snapshot, and is applied before any file is read.
// Tracked files are always included. A zero field means no limit.
type Limits struct {
	FileSize, TotalSize int64 // in bytes
	FileCount           int
}

func exceedsLimit(amount, limit int64) bool { return limit > 0 && amount > limit }

// totalLimit is a limit on the sum of measure over all untracked files.
type totalLimit struct {
	limit   int64
	measure func(fileRecord) int64
}

func (l Limits) totalLimits() []totalLimit {
	return []totalLimit{
		{int64(l.FileCount), func(fileRecord) int64 { return 1 }},
		{l.TotalSize, func(r fileRecord) int64 { return r.Stamp.Size }},
	}
}

func (r fileRecord) isUntracked() bool { return r.Indexed.Hash == "" }

// exceedsTotalLimits reports whether p.files and p.next.Files together exceed a total limit.
func (p *treeUpdate) exceedsTotalLimits() bool {
	if !slices.ContainsFunc(p.files, func(f *candidateFile) bool { return f.isUntracked() }) {
		return false
	}
	return slices.ContainsFunc(p.limits.totalLimits(), func(t totalLimit) bool {
		var sum int64
		for _, r := range p.next.Files {
			if r.isUntracked() {
				sum += t.measure(r)
			}
		}
		for _, f := range p.files {
			if f.isUntracked() {
				sum += t.measure(f.fileRecord)
			}
		}
		return exceedsLimit(sum, t.limit)
	})
}

// omitExcessFiles removes untracked files from p.files until the rest are within the total limits.
// It removes the largest first and whole directories, so that bulk build output is omitted and a
// new source file next to it is kept.
func (p *treeUpdate) omitExcessFiles() {
	for _, t := range p.limits.totalLimits() {
		root := &sizeNode{}
		for _, f := range p.files {
			if f.isUntracked() {
				root.add(f.path, t.measure(f.fileRecord))
			}
		}
		if !exceedsLimit(root.size, t.limit) {
			continue
		}
		dropped := pathSet{}
		root.selectExcess("", root.size-t.limit, func(path string) {
			p.next.omitted[path] = OverTotalLimit
			dropped[strings.TrimSuffix(path, "/")] = true
		})
		p.files = slices.DeleteFunc(p.files, func(f *candidateFile) bool { return f.isUntracked() && dropped.matches(f.path) })
	}
}

// sizeNode is the total size of a file or directory. The key of a child directory ends in a slash.
type sizeNode struct {
	size     int64
	children map[string]*sizeNode
}

func (l *sizeNode) add(path string, size int64) {
	for name := range strings.SplitAfterSeq(path, "/") {
		l.size += size
		if l.children == nil {
			l.children = map[string]*sizeNode{}
		}
		if l.children[name] == nil {
			l.children[name] = &sizeNode{}
		}
		l = l.children[name]
	}
	l.size += size
}

// selectExcess calls drop for paths under dir whose sizes sum to at least excess.
func (l *sizeNode) selectExcess(dir string, excess int64, drop func(path string)) {
	for _, name := range l.sortChildrenBySize() {
		if excess <= 0 {
			return
		}
		child := l.children[name]
		// Keep the rest of a directory if omitting one of its children is enough.
		if children := child.sortChildrenBySize(); len(children) > 0 && child.children[children[0]].size >= excess {
			child.selectExcess(dir+name, excess, drop)
			return
		}
		drop(dir + name)
		excess -= child.size
	}
}

func (l *sizeNode) sortChildrenBySize() []string {
	return slices.SortedFunc(maps.Keys(l.children), func(a, b string) int {
		return cmp.Or(cmp.Compare(l.children[b].size, l.children[a].size), cmp.Compare(a, b))
	})
}
