package demo

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"hop/internal/git"
	"hop/ledger"
)

// scenario runs two tasks that change no common file but fail the check when merged.
type scenario struct {
	*demoEnvironment
	auth, settings ledger.Attempt
}

type scenarioStep struct {
	title string
	run   func(context.Context) (outcome any) // it reports a failure in demoEnvironment.err
}

func (s *scenario) listSteps() []scenarioStep {
	return []scenarioStep{
		{"Start two tasks from the same state", s.startTasks},
		{"See what each one claims and changes", s.showCollision},
		{"Land the settings task with one command", s.landSettingsTask},
		{"The auth task is now stale", s.showStaleTask},
		{"Hop refreshes it automatically", s.refreshAuthTask},
		{"Check the final tree, and land it", s.landAuthTask},
		{"Ask why the code is there", s.explainCode},
		{"Undo the auth task, and keep the history", s.undoAuthTask},
	}
}

// requireOutcome fails the step with the first of errs that is set, or else if condition is false,
// so that a step never describes an outcome that did not occur.
func (s *scenario) requireOutcome(condition bool, description string, errs ...error) {
	if s.err = cmp.Or(s.err, cmp.Or(errs...)); s.err == nil && !condition {
		s.err = fmt.Errorf("expected %s", description)
	}
}

// runAgentStep triggers one step of agent, waits for its result and emits its actions.
func (s *scenario) runAgentStep(ctx context.Context, agent agentScript, stepIndex int) (result stepResult) {
	trigger := agent.triggerPath(s.joinPath("sync"), stepIndex)
	if s.err == nil {
		s.err = os.WriteFile(trigger, nil, 0o600)
	}
	if s.err == nil {
		s.err = waitUntil(ctx, agent.name, func() bool { return pathExists(trigger + resultSuffix) })
	}
	if s.err == nil {
		encoded, err := os.ReadFile(trigger + resultSuffix)
		s.err = errors.Join(err, json.Unmarshal(encoded, &result))
	}
	if result.Error != "" {
		s.err = fmt.Errorf("%s: %s", agent.name, result.Error)
	}
	for _, action := range result.Actions {
		s.emitLine(Action, agent.name+" "+action)
	}
	return result
}

func (s *scenario) startTasks(context.Context) any {
	s.emitLine(Narration, "Each prompt is recorded before its agent receives it, and each agent gets its own workspace. The second task will wait for your review.")
	s.runAndShow("run", "--agent", authAgent.name, authAgent.prompt)
	s.runAndShow("run", "--agent", settingsAgent.name, "--review", settingsAgent.prompt)
	attempts, err := s.project.Ledger.ListUnfinishedAttempts()
	s.requireOutcome(len(attempts) == 2 && attempts[0].Base == attempts[1].Base, "two attempts with the same base", err)
	if s.err == nil {
		s.auth, s.settings = attempts[0], attempts[1]
	}
	return map[string]any{"auth": s.auth, "settings": s.settings}
}

// boardOutput has the fields of `hop board --json` that the scenario reports.
type boardOutput struct {
	Attempts   []boardAttempt     `json:"attempts"`
	Collisions []ledger.Collision `json:"collisions"`
}

type boardAttempt struct {
	ID     ledger.AttemptID `json:"id"`
	Status ledger.Status    `json:"status"`
	Stale  bool             `json:"stale"`
	Claims []ledger.Claim   `json:"claims"`
	Files  []git.Change     `json:"files"`
}

func (s *scenario) showBoard() (board boardOutput) {
	s.runAndShow("board", "--once")
	s.runJSON(&board, "board")
	return board
}

func (s *scenario) showCollision(ctx context.Context) any {
	s.runAgentStep(ctx, authAgent, 0)
	s.runAgentStep(ctx, settingsAgent, 0)
	board := s.showBoard()
	hasCollision := slices.ContainsFunc(board.Collisions, func(c ledger.Collision) bool { return c.Kind == ledger.BehavioralCollision })
	s.requireOutcome(hasCollision, "a behavioral collision")
	s.emitLine(Narration, "They change no common file, so Git would merge them without a conflict. But one removes emailOf, and the other adds a call to it.")
	return board
}

// acceptance is the outcome of a step that lands work.
type acceptance struct {
	State    ledger.StateID    `json:"state"`
	Commit   git.Hash          `json:"commit"`
	Tree     git.Hash          `json:"tree"`
	Evidence []ledger.Evidence `json:"evidence"`
}

// loadAcceptance returns the accepted head of main, and requires a passed check on its tree.
func (s *scenario) loadAcceptance() acceptance {
	head, headErr := s.project.Ledger.LoadHead(ledger.AcceptedHead("main"))
	findings, err := s.project.Ledger.LoadFindings(head)
	a := acceptance{State: head.ID, Commit: head.Commit, Tree: head.Roots.Tree, Evidence: findings.Evidence}
	hasPassed := len(a.Evidence) == 1 && a.Evidence[0].Passed() && a.Evidence[0].Tree == a.Tree
	s.requireOutcome(hasPassed, "a check that passed on the landed tree", headErr, err)
	return a
}

func (s *scenario) landSettingsTask(context.Context) any {
	s.runAndShow("land", s.settings.Task.Short())
	s.emitLine(Narration, "That is an ordinary commit on main. The fact that its agent added is now accepted too.")
	return s.loadAcceptance()
}

func (s *scenario) showStaleTask(context.Context) any {
	board := s.showBoard()
	isStale := slices.ContainsFunc(board.Attempts, func(a boardAttempt) bool { return a.ID == s.auth.ID && a.Stale })
	s.requireOutcome(isStale, "the auth task to be stale")
	s.emitLine(Narration, "Its agent is still working, on an earlier commit of main.")
	return board
}

func (s *scenario) refreshAuthTask(ctx context.Context) any {
	result := s.runAgentStep(ctx, authAgent, 1)
	attempt, attemptErr := s.project.Ledger.LoadAttempt(s.auth.ID)
	decision, err := s.project.Ledger.FindLatestEvent[ledger.Decision](s.auth.ID, ledger.Decided)
	isRefreshed := decision.Data.Verdict == ledger.VerdictCheckFailed && attempt.Base == decision.Data.Onto
	s.requireOutcome(isRefreshed && result.RepairPrompt != "", "a repair prompt for a failed check", attemptErr, err)
	s.emitLine(Narration, "The work merges cleanly, but the merged tree fails its check. Nothing reaches main, and you are not interrupted. Hop tells the agent:")
	s.emitLine(RepairPrompt, result.RepairPrompt)
	return map[string]any{"verdict": decision.Data.Verdict, "base": attempt.Base, "packet": result.RepairPrompt}
}

func (s *scenario) landAuthTask(ctx context.Context) any {
	s.runAgentStep(ctx, authAgent, 2)
	s.runJSON(&struct{}{}, "wait", string(s.auth.ID))
	s.runAndShow("log")
	accepted := s.loadAcceptance()
	s.emitLine(Narration, "The check passed on tree "+accepted.Tree.Short()+", which is exactly the tree that main has now.")
	return accepted
}

func (s *scenario) explainCode(context.Context) any {
	const symbol = "auth/reset.js:sendReset"
	s.runAndShow("why", symbol)
	var output jsontext.Value
	s.runJSON(&output, "why", symbol)
	s.requireOutcome(strings.Contains(string(output), authAgent.prompt), "the auth task's prompt in the output of hop why")
	return output
}

func (s *scenario) undoAuthTask(ctx context.Context) any {
	s.runAndShow("undo", s.auth.Task.Short())
	log, err := s.repo.ReadOnelineLog(ctx)
	s.err = cmp.Or(s.err, err)
	s.emitLine(Command, "git log --oneline")
	s.emitLine(Output, log)
	accepted := s.loadAcceptance()
	isUndone := !pathExists(s.joinPath("app", "auth")) && pathExists(s.joinPath("app", "account", "settings.js"))
	s.requireOutcome(isUndone, "only the settings task's files to remain")
	s.emitLine(Narration, "The undo passed the same check and invalidated the task's fact. The settings task and every prompt remain.")
	return accepted
}
