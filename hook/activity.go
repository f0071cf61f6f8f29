package hook

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"slices"
	"time"
)

// Activity is the current state of an agent.
type Activity int

// The values of Activity. Some harnesses send no event when the user presses Esc, and none sends
// one when a dialog is answered, so the activity is read from the harness's own files.
const (
	Unknown Activity = iota
	Idle             // the turn has ended
	Busy
	AwaitingInput // a dialog is open
)

// ActivitySample is the latest activity that a harness has recorded, and its start time.
type ActivitySample struct {
	Activity Activity
	Since    time.Time
}

// ReadActivity returns the activity of conversation, whose events named the file transcript. The
// file formats are undocumented, so anything unreadable or unrecognized is Unknown.
func (h *Harness) ReadActivity(conversation, transcript string) ActivitySample {
	if h.readActivity == nil || transcript == "" {
		return ActivitySample{}
	}
	return h.readActivity(conversation, transcript)
}

// findLastActivity returns the last entry of transcript for which classify is not Unknown.
func findLastActivity(transcript string, classify func(transcriptEntry) Activity) ActivitySample {
	for _, line := range slices.Backward(bytes.Split(readTail(transcript, 32<<10), []byte("\n"))) {
		var entry transcriptEntry
		if json.Unmarshal(line, &entry) != nil {
			continue
		}
		if activity := classify(entry); activity != Unknown {
			return ActivitySample{activity, entry.Timestamp}
		}
	}
	return ActivitySample{}
}

// readTail returns the last size bytes of the regular file at path, or nil on error.
func readTail(path string, size int64) []byte {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, _ := io.ReadAll(io.NewSectionReader(file, max(0, info.Size()-size), size))
	return data
}
