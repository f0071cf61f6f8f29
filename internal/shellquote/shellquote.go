// Package shellquote quotes text for a POSIX shell.
package shellquote

import "strings"

const safeCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:,@+"

// Quote returns word as one shell word. It adds quotes only where the shell
// would otherwise interpret a character.
func Quote(word string) string {
	if word != "" && strings.Trim(word, safeCharacters) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
