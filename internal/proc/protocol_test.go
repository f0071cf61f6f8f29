package proc

import (
	"bytes"
	"encoding/gob"
	"reflect"
	"testing"
)

func TestReportsFromReleasedVersionsDecode(t *testing.T) {
	t.Parallel()
	type releasedRecord struct {
		Keeper, Program    ID
		Session            int
		Dir                string
		Spare              []string
		Terminal, Portable bool
	}
	released := releasedRecord{ID{PID: 1}, ID{PID: 2}, 3, "/dir", []string{"pool"}, false, true}
	var stream bytes.Buffer
	must(0, gob.NewEncoder(&stream).Encode(struct{ Record releasedRecord }{released}))
	var report reaperReport
	must(0, gob.NewDecoder(&stream).Decode(&report))
	expected := Record{Reaper: ID{PID: 1}, Program: ID{PID: 2}, Session: 3, Dir: "/dir", ExcludedPrograms: []string{"pool"}, NoSubreaper: true}
	if actual := report.Record.decode(); !reflect.DeepEqual(actual, expected) {
		t.Errorf("actual %+v, expected %+v", actual, expected)
	}
}
