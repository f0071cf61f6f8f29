package supervise

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"hop/capture"
	"hop/internal/policy"
	"hop/internal/proc"
	"hop/internal/redact"
	"hop/ledger"
	"hop/supervise/session"
)

const (
	// The interval between samples restarts at the minimum with each command, and doubles.
	minSampleInterval = 20 * time.Millisecond
	maxSampleInterval = time.Second
	// darwinPortInterval is the least time between two runs of lsof.
	darwinPortInterval = 3 * time.Second
)

// sampler records an agent's processes, enforces the memory limit, and has the
// agent's activity observed.
type sampler struct {
	supervisor     *supervisor
	tree           *proc.Tree
	commandStarted chan struct{}

	mu             sync.Mutex
	liveRecords    map[proc.ID]*processRecord
	pendingRecords map[proc.ID]*processRecord // changed since the last flush
	lastPortTime   time.Time
}

type processRecord struct {
	ledger.Process
	attempt ledger.AttemptID
	argv    []string
}

func newSampler(s *supervisor, tree *proc.Tree) *sampler {
	return &sampler{
		supervisor: s, tree: tree, commandStarted: make(chan struct{}, 1),
		liveRecords: map[proc.ID]*processRecord{}, pendingRecords: map[proc.ID]*processRecord{},
	}
}

// resetInterval makes the next samples frequent.
func (m *sampler) resetInterval() {
	select {
	case m.commandStarted <- struct{}{}:
	default:
	}
}

// run samples until ctx ends, by which time the processes have stopped.
func (m *sampler) run(ctx context.Context) {
	interval, lastFlush := minSampleInterval, time.Time{}
	for {
		select {
		case <-ctx.Done():
			m.sampleProcesses()
			m.flushRecords(context.WithoutCancel(ctx))
			return
		case <-m.commandStarted:
			interval = minSampleInterval
			continue
		case <-time.After(interval):
		}
		interval = min(2*interval, maxSampleInterval)
		m.sampleProcesses()
		// Hooks share the ledger's writer, and must rarely wait for this.
		if time.Since(lastFlush) >= maxSampleInterval/2 {
			m.flushRecords(ctx)
			m.supervisor.observeActivity()
			lastFlush = time.Now()
		}
	}
}

func (m *sampler) sampleProcesses() {
	processes, err := m.tree.Sample()
	if err != nil {
		return // the next sample replaces it
	}
	var ports map[int][]int
	if m.isPortSampleDue() {
		ports = proc.ListPorts(processes)
	}
	var memory int64
	m.mu.Lock()
	exited := maps.Clone(m.liveRecords)
	for _, process := range processes {
		memory += process.RSS
		delete(exited, process.ID)
		if len(process.Argv) > 0 && filepath.Base(process.Argv[0]) != "hop-hook" {
			m.updateRecord(process, ports[process.PID])
		}
	}
	for id, record := range exited {
		record.EndedAt, m.pendingRecords[id] = time.Now().UTC(), record
		delete(m.liveRecords, id)
	}
	m.mu.Unlock()
	if limit := m.supervisor.spec.MemoryLimit; limit > 0 && memory > limit {
		cause := fmt.Errorf("its processes used %d MB, over the memory limit, --memory %s", memory/1e6, policy.Size(limit))
		m.supervisor.loop.post(session.StopRequested{Cause: capture.NewFailure(cause), SkipGracePeriod: true})
	}
}

func (m *sampler) isPortSampleDue() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if runtime.GOOS == "darwin" && time.Since(m.lastPortTime) < darwinPortInterval {
		return false
	}
	m.lastPortTime = time.Now()
	return true
}

func (m *sampler) updateRecord(process proc.Process, ports []int) {
	record := m.liveRecords[process.ID]
	if record == nil {
		turn := m.supervisor.loop.State().Turn
		record = &processRecord{
			attempt: turn.Attempt, PID: process.PID, ParentPID: process.ParentPID, StartedAt: process.StartTime.UTC(), Prompt: turn.Prompt, Tool: turn.LastShellCall,
		}
		m.liveRecords[process.ID] = record
	}
	record.CPUSeconds, record.PeakMemory = process.CPUTime.Seconds(), max(record.PeakMemory, process.PeakRSS, process.RSS)
	if argv := process.Argv; !slices.Equal(record.argv, argv) { // it is new, or has called exec
		record.argv, m.pendingRecords[process.ID] = argv, record
		// A harness's arguments are Hop's settings, and a prompt that has its own state.
		if process.ID == m.tree.Record().Program && m.supervisor.harness != nil {
			argv = argv[:1]
		}
		record.Command = redact.String(redact.SanitizeLine(redact.Command(argv).String(), 2000))
	}
	for _, port := range ports {
		if !slices.Contains(record.Ports, port) {
			record.Ports, m.pendingRecords[process.ID] = append(record.Ports, port), record
		}
	}
}

func (m *sampler) flushRecords(ctx context.Context) {
	m.mu.Lock()
	byAttempt := map[ledger.AttemptID][]ledger.Process{}
	for _, record := range m.pendingRecords {
		byAttempt[record.attempt] = append(byAttempt[record.attempt], record.Process)
	}
	clear(m.pendingRecords)
	m.mu.Unlock()
	if len(byAttempt) == 0 {
		return
	}
	err := m.supervisor.project.Ledger.Write(ctx, func(tx *ledger.Tx) (err error) {
		for attempt, processes := range byAttempt {
			err = errors.Join(err, tx.RecordProcesses(attempt, processes))
		}
		return err
	})
	if err != nil {
		m.supervisor.log.WriteNotice("could not record processes: " + err.Error())
	}
}
