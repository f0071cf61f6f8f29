package proc

import "syscall"

// The owner and the reaper exchange gob messages, because arguments and environment values are
// arbitrary bytes, which JSON would alter. gob matches fields by name, and on macOS the reaper is
// a newer version of Hop after an upgrade, so reaperName and these field names must not change.

// reaperName is the reaper's argv[0].
const reaperName = "hop-keeper"

// The reaper reads its request from standard input and writes reports to standard output. These
// descriptors are the program's standard files.
const (
	programStdin = 3 + iota
	programStdout
	programStderr
)

// reaperRequest describes the program to start.
type reaperRequest struct {
	Path                string
	Argv, Env, Writable []string
	Tied                bool       // Spec.exitWithCaller
	Record              wireRecord // the reaper completes it
}

// reaperReport is one message from the reaper. The first has Record or Failure, any number of
// Stopped messages follow, and the last has Exit.
type reaperReport struct {
	Record  wireRecord
	Failure string
	Errno   syscall.Errno // set if exec failed

	Stopped bool
	Exit    Exit
	Empty   bool // no descendant outlived the program
}

// wireRecord is a Record with the protocol's field names.
type wireRecord struct {
	Keeper, Program    ID
	Session            int
	Dir                string
	Spare              []string
	Terminal, Portable bool
}

func encodeRecord(r Record) wireRecord {
	return wireRecord{r.Reaper, r.Program, r.Session, r.Dir, r.ExcludedPrograms, r.Terminal, r.NoSubreaper}
}

func (w wireRecord) decode() Record {
	return Record{w.Keeper, w.Program, w.Session, w.Dir, w.Spare, w.Terminal, w.Portable}
}
