package view

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"hop/ledger"
)

// Stats has the landing statistics. A task that undoes another counts only in Undos.
type Stats struct {
	TaskCount     int `json:"tasks"`
	AcceptedCount int `json:"accepted"` // of tasks
	// TimeToLand is measured from a task's first prompt to its first acceptance, and
	// LandingTime from its first proposal.
	TimeToLand  Percentiles `json:"time_to_land"`
	LandingTime Percentiles `json:"landing_time"`
	// AutomaticLandings is the accepted tasks that needed no decision by the user.
	AutomaticLandings Proportion      `json:"landed_without_manual_step"`
	Collisions        CollisionCounts `json:"collisions"`
	// Refreshes is the refreshes that the next decision accepted, of those that
	// have been decided or whose attempt has ended.
	Refreshes Proportion `json:"refresh_success"`
	Undos     Proportion `json:"undos"` // of accepted tasks
}

// Percentiles summarizes a set of durations.
type Percentiles struct {
	Median float64 `json:"median_seconds"`
	P90    float64 `json:"p90_seconds"`
}

// Proportion is a count out of a total.
type Proportion struct {
	Count int     `json:"count"`
	Total int     `json:"of"`
	Ratio float64 `json:"ratio"` // 0 if Total is 0
}

// CollisionCounts counts pairs of attempts that collided, by the time of first detection.
type CollisionCounts struct {
	BeforeProposal int `json:"before_submission"` // one of them had no proposal yet
	AfterProposal  int `json:"after_submission"`
}

func (p *Proportion) addSample(isMatch bool) {
	if p.Total++; isMatch {
		p.Count++
	}
	p.Ratio = float64(p.Count) / float64(p.Total)
}

func computePercentiles(durations []time.Duration) Percentiles {
	if len(durations) == 0 {
		return Percentiles{}
	}
	slices.Sort(durations)
	percentile := func(fraction float64) float64 {
		return durations[int(math.Ceil(fraction*float64(len(durations))))-1].Seconds()
	}
	return Percentiles{percentile(0.5), percentile(0.9)}
}

// decisionSummary is the part of a ledger.Decision that the statistics use.
type decisionSummary struct {
	Verdict ledger.Verdict `json:"verdict"`
	By      ledger.Decider `json:"by"`
}

// attemptTimeline has an attempt's decisions, and the times of its first prompt and first proposal.
type attemptTimeline struct {
	ledger.Attempt
	promptedAt, proposedAt time.Time
	decisions              []ledger.Event[decisionSummary]
	hasCollided            bool
}

type attemptTimelines map[ledger.AttemptID]*attemptTimeline

// ReadStats measures the tasks whose first prompt is not before since.
func ReadStats(r ledger.Reader, since time.Time) (stats Stats, err error) {
	tasks, err := readTaskTimelines(r)
	if err != nil {
		return stats, err
	}
	undoneTasks, undoErr := removeUndoTasks(r, tasks)
	var timesToLand, landingTimes []time.Duration
	measured := attemptTimelines{}
	for id, timelines := range tasks {
		promptedAt, proposedAt, acceptedAt, hasUserDecision := timelines.summarizeTask()
		if promptedAt.IsZero() || promptedAt.Before(since) {
			continue
		}
		maps.Copy(measured, timelines)
		if stats.TaskCount++; acceptedAt.IsZero() {
			continue
		}
		stats.AcceptedCount++
		timesToLand, landingTimes = append(timesToLand, acceptedAt.Sub(promptedAt)), append(landingTimes, acceptedAt.Sub(proposedAt))
		stats.AutomaticLandings.addSample(!hasUserDecision)
		stats.Undos.addSample(undoneTasks[id])
	}
	stats.TimeToLand, stats.LandingTime = computePercentiles(timesToLand), computePercentiles(landingTimes)
	err = errors.Join(undoErr, stats.countRefreshes(r, measured), stats.countCollisions(r, measured))
	return stats, err
}

func readTaskTimelines(r ledger.Reader) (map[ledger.TaskID]attemptTimelines, error) {
	promptTimes, promptsErr := r.ListFirstStateTimes(ledger.Prompt)
	proposalTimes, proposalsErr := r.ListFirstStateTimes(ledger.Proposal)
	decisions, decisionsErr := r.ListEventsAfter[decisionSummary](ledger.Decided, 0)
	// The attempts are read last, so that they include every attempt that the rows above name.
	attempts, attemptsErr := r.ListAttempts()
	decisionsByAttempt := map[ledger.AttemptID][]ledger.Event[decisionSummary]{}
	for _, decision := range decisions {
		decisionsByAttempt[decision.Attempt] = append(decisionsByAttempt[decision.Attempt], decision)
	}
	tasks := map[ledger.TaskID]attemptTimelines{}
	for _, a := range attempts {
		if tasks[a.Task] == nil {
			tasks[a.Task] = attemptTimelines{}
		}
		tasks[a.Task][a.ID] = &attemptTimeline{Attempt: a, promptedAt: promptTimes[a.ID], proposedAt: proposalTimes[a.ID], decisions: decisionsByAttempt[a.ID]}
	}
	return tasks, errors.Join(promptsErr, proposalsErr, decisionsErr, attemptsErr)
}

// minNonZeroTime returns the earlier of a and b, ignoring a zero time.
func minNonZeroTime(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// summarizeTask returns when any of a task's attempts first reached each stage,
// and whether the user made any decision.
func (timelines attemptTimelines) summarizeTask() (promptedAt, proposedAt, acceptedAt time.Time, hasUserDecision bool) {
	for _, timeline := range timelines {
		promptedAt, proposedAt = minNonZeroTime(promptedAt, timeline.promptedAt), minNonZeroTime(proposedAt, timeline.proposedAt)
		for _, decision := range timeline.decisions {
			if decision.Data.Verdict == ledger.VerdictAccepted {
				acceptedAt = minNonZeroTime(acceptedAt, decision.At)
			}
			hasUserDecision = hasUserDecision || decision.Data.By == ledger.ByUser
		}
	}
	return promptedAt, minNonZeroTime(proposedAt, acceptedAt), acceptedAt, hasUserDecision
}

// removeUndoTasks deletes from tasks those that undo others, and returns the set of undone tasks.
func removeUndoTasks(r ledger.Reader, tasks map[ledger.TaskID]attemptTimelines) (map[ledger.TaskID]bool, error) {
	reverts, err := r.ListAllStatesOfKind(ledger.Revert)
	undoneTasks := map[ledger.TaskID]bool{}
	for _, revert := range reverts {
		source, err := r.LoadState(revert.Parent(ledger.Source))
		if err != nil {
			return nil, err
		}
		if _, _, acceptedAt, _ := tasks[revert.Task].summarizeTask(); !acceptedAt.IsZero() {
			undoneTasks[source.Task] = true
		}
		delete(tasks, revert.Task)
	}
	return undoneTasks, err
}

func (s *Stats) countRefreshes(r ledger.Reader, timelines attemptTimelines) error {
	refreshes, err := r.ListEventsAfter[struct{}](ledger.AttemptRefreshed, 0)
	for _, refresh := range refreshes {
		timeline := timelines[refresh.Attempt]
		if timeline == nil {
			continue
		}
		// A wait for approval or for the user's checkout is not a result of the refresh.
		next := slices.IndexFunc(timeline.decisions, func(d ledger.Event[decisionSummary]) bool {
			return d.Seq > refresh.Seq && d.Data.Verdict != ledger.VerdictNeedsApproval && d.Data.Verdict != ledger.VerdictBlocked
		})
		if next >= 0 || timeline.Status.IsFinished() {
			s.Refreshes.addSample(next >= 0 && timeline.decisions[next].Data.Verdict == ledger.VerdictAccepted)
		}
	}
	return err
}

// countCollisions counts each pair once, even if it has collisions of several
// kinds. It also counts a conflict that only a landing detected.
func (s *Stats) countCollisions(r ledger.Reader, timelines attemptTimelines) error {
	events, err := r.ListEventsAfter[ledger.Collision](ledger.CollisionFound, 0)
	seenPairs := map[[2]string]bool{}
	for _, event := range events {
		pair, err := readPairKey(r, event.Data)
		if err != nil {
			return err
		}
		isMeasured, isBeforeProposal := false, false
		for _, id := range event.Data.Attempts {
			if timeline := timelines[id]; timeline != nil {
				isMeasured, timeline.hasCollided = true, true
				isBeforeProposal = isBeforeProposal || timeline.proposedAt.IsZero() || event.At.Before(timeline.proposedAt)
			}
		}
		switch {
		case seenPairs[pair] || !isMeasured:
		case isBeforeProposal:
			s.Collisions.BeforeProposal++
		default:
			s.Collisions.AfterProposal++
		}
		seenPairs[pair] = true
	}
	for _, timeline := range timelines {
		hasConflict := slices.ContainsFunc(timeline.decisions, func(d ledger.Event[decisionSummary]) bool { return d.Data.Verdict == ledger.VerdictConflict })
		if hasConflict && !timeline.hasCollided {
			s.Collisions.AfterProposal++
		}
	}
	return err
}

// readPairKey returns a key for the two sides of collision that does not change when one lands.
func readPairKey(r ledger.Reader, collision ledger.Collision) (key [2]string, err error) {
	first, second := string(collision.Attempts[0]), string(collision.Attempts[len(collision.Attempts)-1])
	if collision.Accepted != "" {
		var accepted ledger.State
		accepted, err = r.LoadState(collision.Accepted)
		second = cmp.Or(string(accepted.Attempt), string(accepted.ID))
	}
	return [2]string{min(first, second), max(first, second)}, err
}
