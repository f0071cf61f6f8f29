// Package control runs the workflow of each command that starts, steers or ends
// work. It is the only client of a supervisor's socket.
package control

import (
	"errors"
	"os"
	"slices"
	"strings"

	"hop/internal/proc"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
)

// Caller is whoever runs a command.
type Caller struct {
	Session       ledger.SessionID // the session that it acts for, or ""
	Decider       ledger.Decider
	IsInteractive bool // its standard input is a terminal
}

func (c Caller) isAgentOf(attempt ledger.Attempt) bool {
	return c.Decider == ledger.ByAgent && c.Session != "" && c.Session == attempt.Session
}

// mustWaitForIdle reports whether the caller may move attempt's files only while its
// agent is idle. The agent itself may do so in mid-turn. So may a script, for an
// attempt with no supervisor, since such a script is what drives that agent.
func (c Caller) mustWaitForIdle(attempt ledger.Attempt, session ledger.Session) bool {
	return !c.isAgentOf(attempt) && (session.Supervisor != nil || c.IsInteractive || c.Decider == ledger.ByAgent)
}

// IsInAgentTree reports whether this process descends from a supervised agent,
// whatever its environment says.
func IsInAgentTree(p *project.Project) bool {
	sessions, _ := p.Ledger.ListSessionsWithSandbox()
	return slices.ContainsFunc(sessions, func(session ledger.Session) bool {
		if session.Supervisor == nil || session.Supervisor.Tree == nil {
			return false
		}
		processes, _ := proc.FindTree(*session.Supervisor.Tree).Sample()
		return slices.ContainsFunc(processes, func(process proc.Process) bool { return process.PID == os.Getpid() })
	})
}

// RequireSession returns the session that worked on attempt.
func RequireSession(p *project.Project, attempt ledger.Attempt) (ledger.Session, error) {
	if attempt.Session == "" {
		return ledger.Session{}, usererr.New(usererr.NotFound, "no agent has worked on %s", attempt.ID.Short()).WithHint("`hop show %s` describes it", attempt.Task.Short())
	}
	return p.Ledger.LoadSession(attempt.Session)
}

// ResolveAttempts returns the attempts that ref stands for: of a task, all that are
// unfinished, if there are any.
func ResolveAttempts(p *project.Project, ref ledger.Ref) ([]ledger.Attempt, error) {
	if ref.Task != "" {
		attempts, err := p.Ledger.ListTaskAttempts(ref.Task)
		if attempts = slices.DeleteFunc(attempts, func(a ledger.Attempt) bool { return a.Status.IsFinished() }); err != nil || len(attempts) > 0 {
			return attempts, err
		}
	}
	attempt, err := p.Ledger.ResolveAttempt(ref)
	return []ledger.Attempt{attempt}, err
}

// validateSingleAttempt returns an error for a task with competing attempts.
func validateSingleAttempt(p *project.Project, ref ledger.Ref) error {
	if ref.Task == "" {
		return nil
	}
	attempts, err := ResolveAttempts(p, ref)
	if err != nil || len(attempts) < 2 {
		return err
	}
	var names []string
	for _, attempt := range attempts {
		names = append(names, attempt.ID.Short()+" ("+attempt.Agent+")")
	}
	return usererr.New(usererr.Ambiguous, "%s has several attempts: %s", ref.Task.Short(), strings.Join(names, ", ")).
		WithHint("name one; `hop compare %s` compares them", ref.Task.Short())
}

// ErrNoCommand is wrapped by the error for an agent that Hop cannot start again: it
// did not start it, or its command line held a secret.
var ErrNoCommand = errors.New("no command is recorded to start this agent with")
