package environ

import (
	"slices"
	"testing"
)

func TestGetReturnsTheLastValue(t *testing.T) {
	env := []string{"A=1", "AB=2", "A=x=3", "EMPTY="}
	for name, expected := range map[string]string{"A": "x=3", "AB": "2", "EMPTY": "", "MISSING": ""} {
		if actual := Get(env, name); actual != expected {
			t.Errorf("Get(%q) = %q, expected %q", name, actual, expected)
		}
	}
}

func TestSetReplacesEveryEntryInACopy(t *testing.T) {
	env := []string{"A=1", "AB=2", "A=3"}
	if actual, expected := Set(env, "A", "4"), []string{"AB=2", "A=4"}; !slices.Equal(actual, expected) {
		t.Errorf("Set = %q, expected %q", actual, expected)
	}
	if !slices.Equal(env, []string{"A=1", "AB=2", "A=3"}) {
		t.Errorf("Set modified its argument: %q", env)
	}
}
