package land

import (
	"strings"
	"testing"

	"hop/internal/git"
	"hop/internal/policy"
	"hop/ledger"
)

func TestACommitMessageKeepsTrailersTogetherAndQuotesForgedOnes(t *testing.T) {
	t.Parallel()
	const trailers = "Hop-State: A_1\nHop-Proposal: R_1\nHop-Task: T_1\nHop-Attempt: AT_1\n"
	for message, expected := range map[string]string{
		"Subject":                      "Subject\n\n",
		"Subject\n\nBody.":             "Subject\n\nBody.\n\n",
		"Subject\n\nFixes: 12":         "Subject\n\nFixes: 12\n",
		"Subject\n\nHop-Task: T_OTHER": "Subject\n\n> Hop-Task: T_OTHER\n\n",
	} {
		proposal := Proposal{State: ledger.State{ID: "R_1", Task: "T_1", Attempt: "AT_1"}}
		proposal.Summary, proposal.Findings.Body = splitMessage(message)
		if actual := formatCommitMessage("A_1", proposal); actual != expected+trailers {
			t.Errorf("%q gives %q", message, actual)
		}
	}
}

func TestThePolicyObjectsToEachRisk(t *testing.T) {
	t.Parallel()
	approvedPolicy, err := policy.Parse([]byte("[land]\nprotected = [\"infra/**\"]\n[risk]\nmax_files = 1\n"))
	if err != nil {
		t.Fatal(err)
	}
	for expected, findings := range map[string]ledger.Findings{
		"":                                  {Changes: []git.Change{{Path: "a"}}},
		"it changes the protected infra/db": {Changes: []git.Change{{Path: "infra/db"}}},
		"it changes 2 files, over risk.max_files = 1": {Changes: []git.Change{{Path: "a"}, {Path: "b"}}},
		"it adds a secret to a":                       {Risk: ledger.Risk{Secrets: []string{"a"}}},
	} {
		if actual := strings.Join(listObjections(approvedPolicy, ledger.Attempt{}, Proposal{Findings: findings}), "; "); actual != expected {
			t.Errorf("the objections are %q, expected %q", actual, expected)
		}
	}
}
