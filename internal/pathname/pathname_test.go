package pathname

import "testing"

func TestFold(t *testing.T) {
	for _, testCase := range []struct {
		a, b     string
		expected bool
	}{
		{"Docs/README", "docs/readme", true}, {"caf\u00e9", "CAFE\u0301", true}, {"ho\u200cp.toml", "hop.toml", true},
		{"\u212a", "k", true}, {"stra\u00dfe", "STRASSE", true}, {"caf\u00e9", "cafe", false}, {"a\xe8", "a\xe9", false},
	} {
		if actual := Fold(testCase.a) == Fold(testCase.b); actual != testCase.expected {
			t.Errorf("%q and %q have equal keys: %t, expected %t", testCase.a, testCase.b, actual, testCase.expected)
		}
	}
}

func TestPrecompose(t *testing.T) {
	if actual, expected := Precompose("e\u0301\u212b\uf900e\u0301"), "\u00e9\u212b\uf900\u00e9"; actual != expected {
		t.Errorf("actual %+q, expected %+q", actual, expected)
	}
}
