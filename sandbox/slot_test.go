package sandbox

import (
	jsonv1 "encoding/json"
	"os"
	"testing"
	"time"

	"hop/internal/proc"
)

// Version 0.1.0 wrote slot records with encoding/json.
func TestSlotRecordEncodingIsUnchanged(t *testing.T) {
	t.Parallel()
	s := newFixture(t, nil).acquire().slot
	for _, stored := range []slotRecord{{}, {Setup: &setupRecord{}}, {
		Owner: "session", LastUsed: time.Now(), Ports: PortRange{1, 2}, IncludedPaths: []string{"\xff", "a\u2028"}, ExcludedProcesses: []proc.ID{{PID: 1}},
		Setup:              &setupRecord{Command: "a && b >c", InputDigests: map[string]string{"b": "1", "a": "2", "c": "3"}},
		DirtyAfterCheckout: map[string]int64{"\xfe": 1, "\xff": 1},
	}} {
		s.slotRecord = stored
		requireNoError(t, s.save())
		expected, err := jsonv1.Marshal(stored)
		requireNoError(t, err)
		actual, err := os.ReadFile(s.metadataPath(recordFile))
		requireNoError(t, err)
		requireEqual(t, string(actual), string(expected))
		_, err = readRecord(s.metadataPath(recordFile))
		requireNoError(t, err)
	}
}
