package hook

import (
	"bytes"
	"encoding/json"
	"iter"
	"os"
	"slices"
	"time"
)

// transcriptEntry holds the fields that Hop reads from a transcript line.
type transcriptEntry struct {
	Type, AgentID string
	Timestamp     time.Time
	Content       any
	Data          struct { // Copilot's
		Content, HookType string
		Input             struct{ Timestamp json.RawMessage }
		Output            struct{ Decision string }
	}
	Payload struct { // Codex's
		Type  string
		Error any
		Item  struct {
			Type, Delivery string
			Content        []contentBlock
		}
	}
	claudeEntry
}

type contentBlock struct{ Type, Text string }

// scanEntriesBackward yields the entries of transcript that contain one of markers, or all entries
// if there are no markers, starting with the last. It skips a line that does not decode.
func scanEntriesBackward(transcript string, markers ...string) iter.Seq[transcriptEntry] {
	return func(yield func(transcriptEntry) bool) {
		for line := range scanLinesBackward(transcript) {
			if markers != nil && !slices.ContainsFunc(markers, func(marker string) bool { return bytes.Contains(line, []byte(marker)) }) {
				continue
			}
			var entry transcriptEntry
			if json.Unmarshal(line, &entry) == nil && !yield(entry) {
				return
			}
		}
	}
}

// scanLinesBackward yields the non-empty lines of the regular file at path, starting with the last.
// It reads only as much of the file as the caller consumes.
func scanLinesBackward(path string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if !isRegularFile(path) {
			return
		}
		file, err := os.Open(path)
		if err != nil {
			return
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return
		}
		var pending []byte
		for offset := info.Size(); offset > 0; {
			// The size doubles within a long line, so the total copying is linear.
			size := min(offset, max(32<<10, int64(len(pending))))
			offset -= size
			chunk := make([]byte, size, int(size)+len(pending))
			if _, err := file.ReadAt(chunk, offset); err != nil {
				return
			}
			for pending = append(chunk, pending...); len(pending) > 0; {
				index := bytes.LastIndexByte(pending, '\n')
				if index < 0 && offset > 0 {
					break
				}
				if line := pending[index+1:]; len(line) > 0 && !yield(line) {
					return
				}
				pending = pending[:max(index, 0)]
			}
		}
	}
}

// isRegularFile is false for a named pipe, whose open would block.
func isRegularFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
