package git_test

import (
	"testing"

	"hop/test/gittest"
)

func TestRemoveExcludePatternRestoresTheFile(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t, nil)
	for _, expected := range []string{"", "*.log\n", "*.log\n/.hop/\n"} {
		repo.WriteFile(".git/info/exclude", expected)
		requireNoError(t, repo.AddExcludePattern("/.hop/"))
		requireNoError(t, repo.RemoveExcludePattern("/.hop/"))
		if actual := repo.ReadFile(".git/info/exclude"); actual != expected {
			t.Errorf("info/exclude contains %q, expected %q", actual, expected)
		}
	}
}
