package upgrade

import (
	"encoding/json/v2"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// crashedLabels are the attempts whose supervisor or landing was killed. The first
// command recovers them, which changes their status.
var crashedLabels = []string{"killed_working", "killed_waiting", "killed_checking", "killed_queued"}

func (f *fixture) isCrashedAttempt(id any) bool {
	return slices.ContainsFunc(crashedLabels, func(label string) bool { return f.Attempts[label] == id })
}

// In an expected value, these match any value of their type. generate.sh writes them
// where two runs of the release differ.
const variableString, variableNumber = "<variable string>", "<variable number>"

// diffJSON lists the differences between two decoded JSON values. An object in actual
// may have more keys than the one in expected.
func diffJSON(path string, actual, expected any) (differences []string) {
	switch expected := expected.(type) {
	case map[string]any:
		if actual, ok := actual.(map[string]any); ok {
			for _, key := range slices.Sorted(maps.Keys(expected)) {
				if value, ok := actual[key]; ok {
					differences = append(differences, diffJSON(path+"."+key, value, expected[key])...)
				} else {
					differences = append(differences, fmt.Sprintf("%s.%s is missing, expected %v", path, key, expected[key]))
				}
			}
			return differences
		}
	case []any:
		if actual, ok := actual.([]any); ok && len(actual) == len(expected) {
			for i := range expected {
				differences = append(differences, diffJSON(fmt.Sprintf("%s[%d]", path, i), actual[i], expected[i])...)
			}
			return differences
		}
	default:
		_, isString := actual.(string)
		_, isNumber := actual.(float64)
		if actual == expected || isString && expected == variableString || isNumber && expected == variableNumber {
			return nil
		}
	}
	return []string{fmt.Sprintf("%s is %.600s, expected %.600s", path, fmt.Sprintf("%#v", actual), fmt.Sprintf("%#v", expected))}
}

func decodeJSON(t *testing.T, text string) (value map[string]any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("decode %q: %v", text, err)
	}
	return value
}

func TestFixtureHasEveryKindOriginAndStatus(t *testing.T) {
	t.Parallel()
	shop := extractFixture(t).openRepository("shop")
	db := shop.openLedger()
	defer db.Close()
	for query, expected := range map[string]string{
		`SELECT user_version AS value FROM pragma_user_version`:         "1",
		`SELECT kind AS value FROM states`:                              "accepted cancelled checkpoint failed prompt proposal replay resolution restore revert",
		`SELECT manifest ->> '$.delivery.origin' AS value FROM states`:  "hop notification queued subagent user",
		`SELECT manifest ->> '$.delivery.capture' AS value FROM states`: "gap hook launch skill terminal",
		`SELECT view ->> 'status' AS value FROM attempts`:               "blocked cancelled checking failed landed lost needs_review queued rejected unchanged waiting working",
	} {
		actual := shop.queryRows(db, `SELECT group_concat(value, ' ' ORDER BY value) AS list FROM (SELECT DISTINCT value FROM (`+query+`))`)[0]["list"]
		if actual != expected {
			t.Errorf("%s returns %q, expected %q", query, actual, expected)
		}
	}
}

// readTables returns the rows of every table, by table name and primary key.
func (r repository) readTables() map[string]map[string]row {
	db := r.openLedger()
	defer db.Close()
	tables := map[string]map[string]row{}
	// The shadow tables hold the full-text index.
	for _, table := range r.queryRows(db, `SELECT name FROM pragma_table_list WHERE type IN ('table', 'shadow') AND name NOT LIKE 'sqlite%'`) {
		name := table["name"]
		keyColumns := r.queryRows(db, `SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk`, name)
		tables[name] = map[string]row{}
		for _, values := range r.queryRows(db, `SELECT * FROM `+name) {
			var key []string
			for _, column := range keyColumns {
				key = append(key, values[column["name"]])
			}
			tables[name][strings.Join(key, " ")] = values
		}
	}
	return tables
}

// isChangedByRecovery reports whether a row is mutable and belongs to a crashed attempt.
// TestReadOnlyCommandsPrintWhatTheReleasePrinted checks the result of the recovery.
func (f *fixture) isChangedByRecovery(table string, values row, attempts map[string]row) bool {
	switch table {
	case "attempts":
		return f.isCrashedAttempt(values["id"])
	case "heads":
		return f.isCrashedAttempt(strings.TrimPrefix(values["name"], "attempt/"))
	case "claims", "memos":
		return f.isCrashedAttempt(values["attempt"])
	case "sessions":
		for _, attempt := range attempts {
			if f.isCrashedAttempt(attempt["id"]) && strings.Contains(attempt["view"], values["id"]) {
				return true
			}
		}
	}
	return false
}

// A later format may add tables, columns and rows, and keys to the JSON in events.data
// and in the view columns, which merge that data.
func TestOpeningPreservesEveryRowAndRef(t *testing.T) {
	t.Parallel()
	f := extractFixture(t)
	for name := range f.ProjectIDs {
		r := f.openRepository(name)
		expectedTables, expectedRefs := r.readTables(), r.runGit("for-each-ref", "--format=%(objectname) %(refname)")
		r.runHop("--json", "log")
		actualTables, actualRefs := r.readTables(), r.runGit("for-each-ref", "--format=%(objectname) %(refname)")

		for table, expectedRows := range expectedTables {
			if _, ok := actualTables[table]; !ok {
				t.Errorf("%s: table %s is missing", name, table)
				continue
			}
			for key, expected := range expectedRows {
				if f.isChangedByRecovery(table, expected, expectedTables["attempts"]) {
					continue
				}
				for _, difference := range diffRows(t, table, actualTables[table][key], expected) {
					t.Errorf("%s: table %s, key %q: %s", name, table, key, difference)
				}
			}
		}
		r.runGit("reflog", "expire", "--expire=now", "--all")
		r.runGit("gc", "--quiet", "--prune=now")
		for ref := range strings.SplitSeq(expectedRefs, "\n") {
			commit, refName, _ := strings.Cut(ref, " ")
			switch {
			case !strings.HasPrefix(refName, "refs/hop/"):
				if !strings.Contains(actualRefs, ref) {
					t.Errorf("%s: ref %q was moved or deleted", name, ref)
				}
			case strings.HasPrefix(refName, "refs/hop/receipts/"):
				if actual, expected := r.runGit("log", "--format=%B", refName), r.runGit("log", "-1", "--format=%B", commit); actual != expected {
					t.Errorf("%s: the history of %s is %q, expected %q", name, refName, actual, expected)
				}
			case strings.Contains(actualRefs, refName):
				t.Errorf("%s: ref %s was not migrated", name, refName)
			}
			r.runGit("rev-list", "--quiet", "--objects", commit)
		}
	}
}

func diffRows(t *testing.T, table string, actual, expected row) (differences []string) {
	if actual == nil {
		return []string{"the row is missing"}
	}
	for column, value := range expected {
		if actual[column] != value && (column == "view" || table == "events" && column == "data") {
			differences = append(differences, diffJSON(column, decodeJSON(t, actual[column]), decodeJSON(t, value))...)
		} else {
			differences = append(differences, diffJSON(column, actual[column], value)...)
		}
	}
	return differences
}

// recordedCommand is a line of expected.jsonl.
type recordedCommand struct {
	Project  string         `json:"project"`
	Args     []string       `json:"args"`
	ExitCode int            `json:"exit_code"`
	Output   map[string]any `json:"output"`
}

// The commands run in the recorded order, because some of them take a checkpoint or
// finish the interrupted workspace move.
func TestReadOnlyCommandsPrintWhatTheReleasePrinted(t *testing.T) {
	t.Parallel()
	f := extractFixture(t)
	const maxFailedCommands = 10
	failedCount := 0
	for line := range strings.Lines(f.readFile(f.joinPath("expected.jsonl"))) {
		var expected recordedCommand
		requireNoError(t, json.Unmarshal([]byte(line), &expected))
		result := f.openRepository(expected.Project).runProgram("hop", append([]string{"--json"}, expected.Args...)...)
		actual := decodeJSON(t, f.toArchived.Replace(result.Stdout))

		deleteEnvironmentValues(expected.Args[0], actual)
		deleteEnvironmentValues(expected.Args[0], expected.Output)
		f.maskVariableValues(expected.Output)
		differences := diffJSON("output", actual, expected.Output)
		if result.ExitCode != expected.ExitCode {
			differences = append(differences, fmt.Sprintf("exit code is %d, expected %d", result.ExitCode, expected.ExitCode))
		}
		if len(differences) > 0 {
			t.Errorf("%s: hop %s:\n%s\n%s", expected.Project, strings.Join(expected.Args, " "), strings.Join(differences, "\n"), result.Stderr)
			if failedCount++; failedCount == maxFailedCommands {
				t.FailNow()
			}
		}
	}
}

// deleteEnvironmentValues deletes the parts of a command's output whose presence
// depends on the date or the machine.
func deleteEnvironmentValues(command string, output map[string]any) {
	deleteElements := func(listKey, key string, values ...any) {
		if list, ok := output[listKey].([]any); ok {
			output[listKey] = slices.DeleteFunc(list, func(element any) bool { return slices.Contains(values, element.(map[string]any)[key]) })
		}
	}
	switch command {
	case "board": // it lists a finished attempt for 24 hours
		deleteElements("attempts", "status", "landed", "unchanged", "rejected", "failed", "cancelled", "lost")
	case "doctor": // logs and workspaces become reclaimable with age
		deleteElements("findings", "severity", "clutter")
		delete(output, "disk")
		delete(output, "confined")
	}
}

// maskVariableValues replaces with variableString the expiry times of claims, which
// relocateLedger changes, and the messages that Hop composes at run time. A message
// that the release stored is not masked.
func (f *fixture) maskVariableValues(value any) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			f.maskVariableValues(element)
		}
	case map[string]any:
		for key, member := range value {
			if text, ok := member.(string); ok && f.isVariableValue(value, key, text) {
				value[key] = variableString
			}
			f.maskVariableValues(member)
		}
	}
}

func (f *fixture) isVariableValue(object map[string]any, key, text string) bool {
	switch key {
	case "expires_at", "briefing":
		return true
	case "message", "hint", "remedy": // of an error or a doctor finding
		return object["code"] != nil
	case "reason": // written by the recovery
		return f.isCrashedAttempt(object["id"])
	case "title": // of a state that the recovery appended, or of a prompt that has no text
		return object["id"] == variableString || text == "(input that Hop did not see)"
	case "step":
		return strings.HasPrefix(text, "restore of ")
	}
	return false
}
