package ledger_test

// Digests are stored in users' ledgers, and a root is deduplicated and compared by
// its digest. The expected values in this file are the output of Hop 0.1.0, built with
// Go 1.27. If one of these tests fails, fix the encoder and keep the expected value.

import (
	"crypto/sha256"
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hop/internal/git"
	"hop/internal/redact"
	"hop/ledger"
)

// specialCharacters has each class of character that JSON encoders escape differently:
// HTML, non-ASCII, U+2028 and U+2029, control characters, and invalid UTF-8.
const specialCharacters = "<a href='x'>&\"/\\ é日本😀 \u2028\u2029 \x00\b\t\n\f\r\x1b\x7f \xff\xc3"

const encodedSpecialCharacters = `\u003ca href='x'\u003e\u0026\"/\\ é日本😀 \u2028\u2029 \u0000\b\t\n\f\r\u001b` + "\x7f \ufffd\ufffd"

var exampleTime = time.Date(2026, 3, 4, 5, 6, 7, 120_000_000, time.UTC)

// hashedValue is the bytes that the ledger stores for a state or a root, and their digest.
type hashedValue struct {
	digest ledger.Digest
	body   string
}

// digestFixture is an empty ledger and a second connection that reads its raw rows.
type digestFixture struct {
	t      *testing.T
	ledger *ledger.Ledger
	db     *sql.DB
}

// runWithFixedClock runs test with a new fixture, at 2000-01-01T00:00:01.5Z.
func runWithFixedClock(t *testing.T, name string, test func(*digestFixture)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(1500 * time.Millisecond)
			f, dir := &digestFixture{t: t}, t.TempDir()
			f.requireNoError(ledger.Create(t.Context(), dir))
			var err error
			f.ledger, err = ledger.Open(t.Context(), dir, t.TempDir())
			f.requireNoError(err)
			defer f.ledger.Close()
			f.db, err = sql.Open("sqlite", filepath.Join(dir, ledger.FileName))
			f.requireNoError(err)
			defer f.db.Close()
			test(f)
		})
	})
}

func (f *digestFixture) requireNoError(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *digestFixture) queryString(query string, key any) (value string) {
	f.t.Helper()
	f.requireNoError(f.db.QueryRow(query, key).Scan(&value))
	return value
}

func (f *digestFixture) appendState(state ledger.State, text redact.Text) ledger.State {
	f.t.Helper()
	f.requireNoError(f.ledger.Write(f.t.Context(), func(tx *ledger.Tx) (err error) {
		state, err = tx.AppendState(state, text)
		return err
	}))
	return state
}

func (f *digestFixture) readManifest(state ledger.State) hashedValue {
	f.t.Helper()
	return hashedValue{state.Digest, f.queryString(`SELECT manifest FROM states WHERE id = ?`, state.ID)}
}

func (f *digestFixture) readRoot(digest ledger.Digest) hashedValue {
	f.t.Helper()
	return hashedValue{digest, f.queryString(`SELECT body FROM roots WHERE digest = ?`, digest)}
}

func (f *digestFixture) assertEqual(actual, expected hashedValue) {
	f.t.Helper()
	if actual != expected {
		f.t.Errorf("the hashed bytes or their digest changed\nactual:   %s %s\nexpected: %s %s", actual.digest, actual.body, expected.digest, expected.body)
	}
}

func hashString(body string) hashedValue {
	return hashedValue{ledger.Digest(fmt.Sprintf("%x", sha256.Sum256([]byte(body)))), body}
}

// parentState is appended first, so that the state under test can inherit its roots.
var parentState = ledger.State{
	ID: "A_PARENT", Kind: ledger.Accepted, Commit: "parent-commit", Branch: "main",
	Roots: ledger.Roots{
		Tree: "parent-tree", Knowledge: "parent-knowledge", Policy: "parent-policy",
		Conversation: "parent-conversation", Context: "parent-context", Evidence: "parent-evidence",
	},
}

func TestStateManifestBytesAndDigestAreStable(t *testing.T) {
	t.Parallel()
	for _, testCase := range []struct {
		name     string
		state    ledger.State
		expected hashedValue
	}{
		{
			"zero and nil fields",
			ledger.State{ID: "C_1", Kind: ledger.Checkpoint},
			hashedValue{
				"1096398f40566b3670d625838a715546544d05b2560c21a11d556c015f95e2f5",
				`{"id":"C_1","kind":"checkpoint","parents":[],"roots":{"project_tree":""},"commit":"","created_at":"2000-01-01T00:00:01.5Z"}`,
			},
		},
		{
			"empty slices, maps and structs",
			ledger.State{
				ID: "C_1", Kind: ledger.Checkpoint, Parents: []ledger.Parent{}, Omitted: []ledger.Omission{}, Redactions: map[string]int{},
				Delivery: &ledger.Delivery{Attachments: []redact.Text{}}, Tool: &ledger.ToolCall{},
			},
			hashedValue{
				"4269b8089c890d51a3163dd85b0ad1cff0b4c7f115343b7bd0af9b0ff91394e7",
				`{"id":"C_1","kind":"checkpoint","parents":[],"roots":{"project_tree":""},"commit":"","created_at":"2000-01-01T00:00:01.5Z",` +
					`"delivery":{"origin":"","capture":""},"tool":{"name":""}}`,
			},
		},
		{
			"empty slice elements",
			ledger.State{
				ID: "C_1", Kind: ledger.Checkpoint, Parents: []ledger.Parent{{}}, Omitted: []ledger.Omission{{}},
				Delivery: &ledger.Delivery{Attachments: []redact.Text{{}}},
			},
			hashedValue{
				"06abc70960de6667716caaefdaaf45fdc7bce7a3a71e2b361335267107cc78fa",
				`{"id":"C_1","kind":"checkpoint","parents":[],"roots":{"project_tree":""},"commit":"","created_at":"2000-01-01T00:00:01.5Z",` +
					`"delivery":{"origin":"","capture":"","attachments":[""]},"omitted":[{"path":"","reason":""}]}`,
			},
		},
		{
			"inherited roots and parent digest",
			ledger.State{ID: "R_1", Kind: ledger.Proposal, Parents: []ledger.Parent{{Role: ledger.RunParent, State: parentState.ID}}},
			hashedValue{
				"1113fc4cec46c343dfcf0a2f8df7208fe9d6abecd397871f7171b96eefaf4233",
				`{"id":"R_1","kind":"proposal","parents":[{"role":"run_parent","state":"A_PARENT",` +
					`"digest":"92966da621f47398ff7542ccac4a9cfcbd3c02d753eef6e23c66c0d45ae5a0fb"}],"roots":{"project_tree":"parent-tree",` +
					`"knowledge":"parent-knowledge","policy":"parent-policy","conversation":"parent-conversation",` +
					`"execution_context":"parent-context"},"commit":"parent-commit","created_at":"2000-01-01T00:00:01.5Z"}`,
			},
		},
		{
			"every field",
			ledger.State{
				ID: "C_1", Kind: ledger.Checkpoint, Commit: "commit", Branch: "feature/x", Task: "T_1", Attempt: "AT_1",
				Parents: []ledger.Parent{{Role: ledger.RunParent, State: parentState.ID}, {Role: ledger.CausedBy, State: "P_1", Digest: "prompt-digest"}},
				Roots:   ledger.Roots{Tree: "tree", Knowledge: "knowledge", Policy: "policy", Conversation: "conversation", Context: "context", Evidence: "evidence"},
				Delivery: &ledger.Delivery{
					Origin: ledger.FromAgent, Capture: ledger.ByHook, Recipient: "reviewer", Hidden: true,
					Attachments: []redact.Text{redact.String("a.png"), redact.String("b.png")},
				},
				Tool: &ledger.ToolCall{Name: "Bash", ID: "call-1"}, Outcome: ledger.Interrupted,
				Omitted:       []ledger.Omission{{Path: "z.bin", Reason: "too large"}, {Path: "a.bin", Reason: "unreadable"}},
				SnapshotError: redact.String("disk full"), Seq: 7, Digest: "not-hashed",
			},
			hashedValue{
				"6f676899e38d196b831d518d760b52f1475ee9ef8e38810ad89d557741eacc00",
				`{"id":"C_1","kind":"checkpoint","parents":[{"role":"run_parent","state":"A_PARENT",` +
					`"digest":"92966da621f47398ff7542ccac4a9cfcbd3c02d753eef6e23c66c0d45ae5a0fb"},{"role":"caused_by","state":"P_1",` +
					`"digest":"prompt-digest"}],"roots":{"project_tree":"tree","knowledge":"knowledge","policy":"policy",` +
					`"conversation":"conversation","execution_context":"context","evidence":"evidence"},"commit":"commit","branch":"feature/x",` +
					`"task":"T_1","attempt":"AT_1","created_at":"2000-01-01T00:00:01.5Z","delivery":{"origin":"subagent","capture":"hook",` +
					`"recipient":"reviewer","hidden":true,"attachments":["a.png","b.png"]},"tool":{"name":"Bash","id":"call-1"},` +
					`"outcome":"interrupted","omitted":[{"path":"z.bin","reason":"too large"},{"path":"a.bin","reason":"unreadable"}],` +
					`"snapshot_error":"disk full"}`,
			},
		},
		{
			"special characters",
			ledger.State{
				ID: "C_1", Kind: ledger.Checkpoint, Omitted: []ledger.Omission{{Path: specialCharacters}}, SnapshotError: redact.String(specialCharacters),
			},
			hashedValue{
				"59182aeaf9f0c0679cd4d0b4fdf65f375255a36b204b68926d2e92d4d7c71a90",
				`{"id":"C_1","kind":"checkpoint","parents":[],"roots":{"project_tree":""},"commit":"","created_at":"2000-01-01T00:00:01.5Z",` +
					`"omitted":[{"path":"` + encodedSpecialCharacters + `","reason":""}],"snapshot_error":"` + encodedSpecialCharacters + `"}`,
			},
		},
	} {
		runWithFixedClock(t, testCase.name, func(f *digestFixture) {
			f.appendState(parentState, redact.Text{})
			f.assertEqual(f.readManifest(f.appendState(testCase.state, redact.Text{})), testCase.expected)
		})
	}
}

// A text's salt is random, so the digests that depend on it are computed from the stored salt.
func TestPromptManifestAndConversationRootAreStable(t *testing.T) {
	t.Parallel()
	runWithFixedClock(t, "no text and no previous prompt", func(f *digestFixture) {
		prompt := f.appendState(ledger.State{ID: "P_1", Kind: ledger.Prompt}, redact.Text{})
		f.assertEqual(f.readRoot(prompt.Roots.Conversation), hashedValue{"3a1104687c7dd225aad4277a99ebb7f92c9e5292f56204a58ff8240b87528da5", `{"prompt":"P_1"}`})
	})
	runWithFixedClock(t, "text with redactions", func(f *digestFixture) {
		const text = "[REDACTED:token] [REDACTED:password] [REDACTED:secret] [REDACTED:token] [REDACTED:key] " + specialCharacters
		prompt := f.appendState(ledger.State{ID: "P_2", Kind: ledger.Prompt, Roots: ledger.Roots{Conversation: "previous"}}, redact.String(text))
		textDigest := string(hashString(f.queryString(`SELECT salt FROM texts WHERE owner = ?`, prompt.ID) + text).digest)
		conversation := hashString(`{"previous":"previous","prompt":"P_2","text":"` + textDigest + `"}`)
		f.assertEqual(f.readRoot(prompt.Roots.Conversation), conversation)
		f.assertEqual(f.readManifest(prompt), hashString(strings.NewReplacer("CONVERSATION", string(conversation.digest), "TEXT", textDigest).Replace(
			`{"id":"P_2","kind":"prompt","parents":[],"roots":{"project_tree":"","conversation":"CONVERSATION"},"commit":"",`+
				`"created_at":"2000-01-01T00:00:01.5Z","text_digest":"TEXT","redactions":{"key":1,"password":1,"secret":1,"token":2}}`)))
	})
}

var completeFact = ledger.Fact{
	ID: "K_1", Type: "invariant", Text: redact.String("a < b && é"), Confidence: 0.8, Expires: exampleTime, Supersedes: "K_0",
	Locations: []ledger.Location{{Path: "a.go", First: 1, Last: 2, Symbol: "Run", Object: "blob"}, {}},
	Source:    ledger.Provenance{By: ledger.ByAgent, Agent: "claude", Task: "T_1", Attempt: "AT_1", Prompt: "P_1", Proposal: "R_1"},
	Status:    ledger.FactAccepted, ValidFrom: "A_1", ValidUntil: "A_2", SupersededBy: "K_2", Reason: redact.String("replaced"),
}

const encodedCompleteFact = `{"id":"K_1","type":"invariant","text":"a \u003c b \u0026\u0026 é","locations":[{"path":"a.go",` +
	`"first_line":1,"last_line":2,"symbol":"Run","object":"blob"},{"path":"","object":""}],"confidence":0.8,` +
	`"expires":"2026-03-04T05:06:07.12Z","supersedes":"K_0","source":{"by":"agent","agent":"claude","task":"T_1","attempt":"AT_1",` +
	`"prompt":"P_1","proposal":"R_1"},"status":"accepted","valid_from":"A_1","valid_until":"A_2","superseded_by":"K_2",` +
	`"reason":"replaced"}`

var reportedCommands = []ledger.ReportedCommand{
	{Command: redact.String("make && make test > log"), ExitCode: new(0)}, {Command: redact.String("false"), ExitCode: new(1)}, {},
}

func TestRootBytesAndDigestAreStable(t *testing.T) {
	t.Parallel()
	for _, testCase := range []struct {
		name     string
		value    any
		expected hashedValue
	}{
		{
			"default policy",
			redact.Text{},
			hashedValue{"12ae32cb1ec02d01eda3581b127c1fee3b0dc53572ed6baf239721a03d82e126", `""`},
		},
		{
			"policy",
			redact.String("[[check]]\nname = \"test\"\nrun = \"make && make test 2>&1\"\n# " + specialCharacters),
			hashedValue{
				"623979d7f502a09f20226bb4354407355016a22099a4f0f9bade32c21c3741b3",
				`"[[check]]\nname = \"test\"\nrun = \"make \u0026\u0026 make test 2\u003e\u00261\"\n# ` + encodedSpecialCharacters + `"`,
			},
		},
		{
			"execution context with zero fields",
			ledger.ExecutionContext{},
			hashedValue{
				"a3d12d4b87854ebe2a15c9c21e9d2919061acb2a6240987613e0ac3f5d24e43b",
				`{"agent":"","platform":"","environment_fingerprint":""}`,
			},
		},
		{
			"execution context",
			ledger.ExecutionContext{Agent: "claude", Version: redact.String("2.1 <beta>"), Platform: "linux/amd64", Fingerprint: "fingerprint"},
			hashedValue{
				"929eb494ac3d0a23b19824de8048c4b0b24ae5cf95bf8c876cc85db78fdd428d",
				`{"agent":"claude","harness_version":"2.1 \u003cbeta\u003e","platform":"linux/amd64","environment_fingerprint":"fingerprint"}`,
			},
		},
		{
			"findings with nil slices",
			ledger.Findings{},
			hashedValue{
				"98c124ecb6576d7d2b6c6c3e6dfa79457402f3d6d21d4bf38b421880f3730980",
				`{"changes":null,"risk":{"lines_added":0,"lines_removed":0},"evidence":null}`,
			},
		},
		{
			"findings with empty slices",
			ledger.Findings{
				Changes: []git.Change{}, Components: []string{}, Evidence: []ledger.Evidence{}, Amendments: []ledger.Amendment{}, Commands: []ledger.ReportedCommand{},
				Risk: ledger.Risk{Secrets: []string{}, Markers: []string{}, EscapingLinks: []string{}, Unresolved: []string{}},
			},
			hashedValue{
				"e9a99ff15512bec3e89108ad6adb49ff429c728ef26eb3009ab6fb6474132ef0",
				`{"changes":[],"risk":{"lines_added":0,"lines_removed":0},"evidence":[]}`,
			},
		},
		{
			"findings with zero elements",
			ledger.Findings{Changes: []git.Change{{}}, Evidence: []ledger.Evidence{{}}, Amendments: []ledger.Amendment{{}, {Fact: &ledger.Fact{}}}},
			hashedValue{
				"23214f37e8728fc88786cb382738d952de52a4ecafc9cca96a2912ddd0976780",
				`{"changes":[{"path":"","change":""}],"risk":{"lines_added":0,"lines_removed":0},"evidence":[{"id":"","name":"","command":"",` +
					`"tree":"","environment":"","exit_code":0,"started_at":"0001-01-01T00:00:00Z","seconds":0}],"amendments":[{"id":""},{"id":"",` +
					`"fact":{"id":"","type":"","text":"","locations":null,"source":{"by":""},"status":""}}]}`,
			},
		},
		{
			"findings with every field",
			ledger.Findings{
				Body:       redact.String("Why.\n\nHow."),
				Changes:    []git.Change{{Path: specialCharacters, Kind: git.Renamed, From: "old.go", New: git.Entry{Mode: git.ModeFile}}},
				Components: []string{"web", "auth"},
				Risk:       ledger.Risk{AddedLines: 3, RemovedLines: 4, Secrets: []string{"s"}, Markers: []string{"m"}, EscapingLinks: []string{"e"}, Unresolved: []string{"u"}},
				Evidence: []ledger.Evidence{{
					ID: "E_1", Attempt: "AT_1", Name: "test", Command: redact.String("a && b"), Tree: "tree", Environment: "environment",
					ExitCode: -1, TimedOut: true, OutOfRangePorts: []int{8080, 80}, RanConcurrently: true, StartedAt: exampleTime, Seconds: 1.25,
				}},
				Amendments: []ledger.Amendment{{
					ID: "K_1", Fact: &completeFact, Invalidates: "K_0", Reverts: []ledger.StateID{"A_1"}, Reason: redact.String("obsolete"), InManifest: true,
				}},
				Commands: reportedCommands,
			},
			hashedValue{
				"ef28ec923b329e74578e61ef37456d494107f2953a323af886ab09331be8365d",
				`{"body":"Why.\n\nHow.","changes":[{"path":"` + encodedSpecialCharacters + `","change":"renamed","from":"old.go"}],` +
					`"components":["web","auth"],"risk":{"lines_added":3,"lines_removed":4,"secrets":["s"],"conflict_markers":["m"],` +
					`"escaping_links":["e"],"unresolved":["u"]},"evidence":[{"id":"E_1","attempt":"AT_1","name":"test",` +
					`"command":"a \u0026\u0026 b","tree":"tree","environment":"environment","exit_code":-1,"timed_out":true,` +
					`"stray_ports":[8080,80],"crowded":true,"started_at":"2026-03-04T05:06:07.12Z","seconds":1.25}],"amendments":[{"id":"K_1",` +
					`"fact":` + encodedCompleteFact + `,"invalidates":"K_0","reverts":["A_1"],"reason":"obsolete","in_manifest":true}],` +
					`"reported_commands":[{"command":"make \u0026\u0026 make test \u003e log","exit_code":0},{"command":"false","exit_code":1},` +
					`{"command":""}]}`,
			},
		},
		{
			"findings with exponents and a time zone",
			ledger.Findings{Evidence: []ledger.Evidence{{Seconds: 1e-7, StartedAt: exampleTime.In(time.FixedZone("", 19800))}, {Seconds: 1e21}}},
			hashedValue{
				"38109fa8343933949f99517e4eefc650bda8cbf39bdd9226650ffb9b126c222b",
				`{"changes":null,"risk":{"lines_added":0,"lines_removed":0},"evidence":[{"id":"","name":"","command":"","tree":"",` +
					`"environment":"","exit_code":0,"started_at":"2026-03-04T10:36:07.12+05:30","seconds":1e-7},{"id":"","name":"","command":"",` +
					`"tree":"","environment":"","exit_code":0,"started_at":"0001-01-01T00:00:00Z","seconds":1e+21}]}`,
			},
		},
		{
			"reported commands of a checkpoint",
			map[string]any{"reported_commands": reportedCommands},
			hashedValue{
				"778affdd35525afa59465dbcb7744ba74a2983a3cb61cbefe69324bdc069008a",
				`{"reported_commands":[{"command":"make \u0026\u0026 make test \u003e log","exit_code":0},{"command":"false","exit_code":1},` +
					`{"command":""}]}`,
			},
		},
		{
			"map with several keys",
			map[string]any{"z": nil, "é": 1, "a": []string(nil), "<": map[string]int(nil), "Z": map[string]int{}, "😀": false, "\uff5e": ""},
			hashedValue{
				"7745e84e6249a342d6a93bf46dbfab41b8fa45c7a4a8732520e700699ee11d5e",
				`{"\u003c":null,"Z":{},"a":null,"z":null,"é":1,"～":"","😀":false}`,
			},
		},
	} {
		runWithFixedClock(t, testCase.name, func(f *digestFixture) {
			var digest ledger.Digest
			f.requireNoError(f.ledger.Write(f.t.Context(), func(tx *ledger.Tx) (err error) {
				digest, err = tx.PutRoot(testCase.value)
				return err
			}))
			f.assertEqual(f.readRoot(digest), testCase.expected)
		})
	}
}

func TestKnowledgeRootsAreStable(t *testing.T) {
	t.Parallel()
	runWithFixedClock(t, "add a fact and invalidate it", func(f *digestFixture) {
		applyChange := func(root ledger.Digest, accepted ledger.StateID, change ledger.FactChange) ledger.Digest {
			f.requireNoError(f.ledger.Write(f.t.Context(), func(tx *ledger.Tx) (err error) {
				root, err = tx.AppendRevision(root, accepted, []ledger.FactChange{change})
				return err
			}))
			return root
		}
		readChildRoot := func(root ledger.Digest, jsonPath string) hashedValue {
			return f.readRoot(ledger.Digest(f.queryString(`SELECT body ->> '`+jsonPath+`' FROM roots WHERE digest = ?`, root)))
		}

		root := applyChange("", "A_1", ledger.FactChange{After: completeFact})
		f.assertEqual(f.readRoot(root), hashedValue{
			"d135072dde19a2dc232459df7481ea848148a9d0c337fbe744aac6ed780048e6",
			`{"facts":["8f8de58b5d1cef466600d69cac1705320c216a6aaff58f43c0c1afd7642bcdcd"],` +
				`"log":"414dd05c90058feec7e4d188db3fe8ce668c04337c54b355aa6fd02be004bfac"}`,
		})
		f.assertEqual(readChildRoot(root, "$.facts[0]"), hashedValue{"8f8de58b5d1cef466600d69cac1705320c216a6aaff58f43c0c1afd7642bcdcd", encodedCompleteFact})
		f.assertEqual(readChildRoot(root, "$.log"), hashedValue{
			"414dd05c90058feec7e4d188db3fe8ce668c04337c54b355aa6fd02be004bfac",
			`{"state":"A_1","changes":[{"after":` + encodedCompleteFact + `}]}`,
		})

		root = applyChange(root, "A_2", ledger.FactChange{
			Before: ledger.Fact{ID: "K_1", Status: ledger.FactAccepted, Locations: []ledger.Location{}},
			After:  ledger.Fact{ID: "K_1", Status: ledger.FactInvalidated},
		})
		f.assertEqual(f.readRoot(root), hashedValue{
			"054b8625706cf78aaceec3df7050bbc6d359dc797e6d51191cfc401cefe14024",
			`{"facts":[],"log":"5254b526e342fcdb49bddff560f45d9eabb54c2b9c094f52183c9ef201dcfdfa"}`,
		})
		f.assertEqual(readChildRoot(root, "$.log"), hashedValue{
			"5254b526e342fcdb49bddff560f45d9eabb54c2b9c094f52183c9ef201dcfdfa",
			`{"state":"A_2","changes":[{"before":{"id":"K_1","type":"","text":"","locations":[],"source":{"by":""},"status":"accepted"},` +
				`"after":{"id":"K_1","type":"","text":"","locations":null,"source":{"by":""},"status":"invalidated"}}],` +
				`"previous":"414dd05c90058feec7e4d188db3fe8ce668c04337c54b355aa6fd02be004bfac"}`,
		})
	})
}
