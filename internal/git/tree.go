package git

import (
	"cmp"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
)

// Tree is the content of a tree object, in Git's order.
type Tree []TreeEntry

// TreeEntry is one entry of a Tree.
type TreeEntry struct {
	Name    string
	Mode    Mode
	rawHash string // the hash in binary, as the tree object stores it
}

// WithName returns e as a TreeEntry with name.
func (e Entry) WithName(name string) TreeEntry {
	id, _ := hex.DecodeString(string(e.Hash))
	return TreeEntry{name, e.Mode, string(id)}
}

// Entry returns the mode and hash.
func (e TreeEntry) Entry() Entry { return Entry{e.Mode, Hash(hex.EncodeToString([]byte(e.rawHash)))} }

// Compare orders entries as Git does: a directory sorts as if its name ended in a slash.
func (e TreeEntry) Compare(other TreeEntry) int {
	commonLength := min(len(e.Name), len(other.Name))
	if order := strings.Compare(e.Name[:commonLength], other.Name[:commonLength]); order != 0 {
		return order
	}
	return cmp.Compare(e.byteAt(commonLength), other.byteAt(commonLength))
}

func (e TreeEntry) byteAt(i int) byte {
	switch {
	case i < len(e.Name):
		return e.Name[i]
	case e.Mode == ModeTree:
		return '/'
	}
	return 0
}

// Find returns the entry with name, or the zero Entry.
func (t Tree) Find(name string) Entry {
	for _, mode := range []Mode{ModeFile, ModeTree} {
		if i, ok := slices.BinarySearchFunc(t, TreeEntry{Name: name, Mode: mode}, TreeEntry.Compare); ok {
			return t[i].Entry()
		}
	}
	return Entry{}
}

// Encode returns the content of the tree object.
func (t Tree) Encode() []byte {
	data := make([]byte, 0, 48*len(t))
	for _, entry := range t {
		data = append(append(data, strings.TrimPrefix(string(entry.Mode), "0")...), ' ')
		data = append(append(append(data, entry.Name...), 0), entry.rawHash...)
	}
	return data
}

func parseTree(data string, hashSize int) (Tree, error) {
	var tree Tree
	for data != "" {
		header, rest, _ := strings.Cut(data, "\x00")
		mode, name, _ := strings.Cut(header, " ")
		mode = strings.TrimPrefix(mode, "0")
		if len(mode) < 5 || name == "" || len(rest) < hashSize {
			return nil, errors.New("malformed tree")
		}
		tree = append(tree, TreeEntry{name, parseMode(mode), rest[:hashSize]})
		data = rest[hashSize:]
	}
	return slices.Clone(tree), nil
}

// parseMode normalizes mode as Git does. Old trees contain modes such as 100664.
func parseMode(mode string) Mode {
	switch {
	case mode[0] == '4':
		return ModeTree
	case mode[1] == '2':
		return ModeSymlink
	case mode[1] == '6':
		return ModeSubmodule
	case mode[3]&1 == 1:
		return ModeExecutable
	}
	return ModeFile
}

// Subtree returns e.Hash if e is a tree, and otherwise "".
func (e Entry) Subtree() Hash {
	if e.Mode != ModeTree {
		return ""
	}
	return e.Hash
}
