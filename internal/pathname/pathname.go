// Package pathname compares paths as case-insensitive file systems do, and finds the names that Git
// reserves.
package pathname

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

func isASCII(path string) bool {
	return !strings.ContainsFunc(path, func(r rune) bool { return r >= utf8.RuneSelf })
}

// Fold returns a key that is equal for paths that differ only in case, in Unicode normalisation, or
// in code points that HFS+ ignores. Bytes that are not UTF-8 are preserved.
func Fold(path string) string {
	if isASCII(path) {
		return strings.ToLower(path)
	}
	return norm.NFC.String(cases.Fold().String(norm.NFD.String(removeIgnorables(path))))
}

// removeIgnorables removes the code points that HFS+ ignores when it compares names.
func removeIgnorables(path string) string {
	var result strings.Builder
	for path != "" {
		r, size := utf8.DecodeRuneInString(path)
		if isIgnored := r >= 0x200c && r <= 0x200f || r >= 0x202a && r <= 0x202e || r >= 0x206a && r <= 0x206f || r == 0xfeff; !isIgnored {
			result.WriteString(path[:size])
		}
		path = path[size:]
	}
	return result.String()
}

// Precompose converts name as core.precomposeUnicode does: to NFC, except in the ranges that macOS
// never decomposes.
func Precompose(name string) string {
	if isASCII(name) || !utf8.ValidString(name) {
		return name
	}
	var result strings.Builder
	start := 0
	for i, r := range name {
		if r >= 0x2000 && r <= 0x2fff || r >= 0xf900 && r <= 0xfaff || r >= 0x2f800 && r <= 0x2faff {
			result.WriteString(norm.NFC.String(name[start:i]) + string(r))
			start = i + utf8.RuneLen(r)
		}
	}
	return result.String() + norm.NFC.String(name[start:])
}

// Protection is the values of core.protectHFS and core.protectNTFS.
type Protection struct{ HFS, NTFS bool }

// IsReserved reports whether `git add` refuses path, because a component is an alias of .git or, if
// isSymlink is true, of .gitmodules.
func (p Protection) IsReserved(path string, isSymlink bool) bool {
	isReservedName := func(name string) bool { return name == ".git" || isSymlink && name == ".gitmodules" }
	for name := range strings.SplitSeq(lowerASCII(path), "/") {
		if isReservedName(name) || p.HFS && !isASCII(name) && isReservedName(removeIgnorables(name)) {
			return true
		}
		if !p.NTFS {
			continue
		}
		for name := range strings.SplitSeq(name, `\`) {
			name, _, _ = strings.Cut(name, ":") // an alternate data stream follows
			name = strings.TrimRight(name, ". ")
			if isReservedName(name) || name == "git~1" || isSymlink && len(name) == 8 && gitmodulesShortName.MatchString(name) {
				return true
			}
		}
	}
	return false
}

// gitmodulesShortName matches the 8.3 names that NTFS may give to .gitmodules.
var gitmodulesShortName = regexp.MustCompile(`^(gitmod~[1-4]|(g|gi|gi7|gi7e|gi7eb|gi7eba)?~[1-9][0-9]*)$`)

func lowerASCII(path string) string {
	lower := []byte(path)
	for i, c := range lower {
		if c >= 'A' && c <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	return string(lower)
}
