package main

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"hop/internal/knowledge"
	"hop/internal/redact"
	"hop/ledger"
	"hop/test/hoptest"
)

// BenchmarkContext runs `hop context` for one of five unfinished attempts, all of them
// 2,000 acceptances behind, on a ledger of 100,000 states.
func BenchmarkContext(b *testing.B) {
	files := map[string]string{}
	for i := range knowledge.MaxFacts {
		files[fmt.Sprintf("part%d/file%d.go", i%25, i)] = fmt.Sprintf("package part\n\nfunc F%d() {}\n", i)
	}
	f := hoptest.New(b, files)
	var attempt hoptest.JSONOutput
	for i := range 5 {
		attempt = f.BeginAttempt("Work", map[string]string{fmt.Sprintf("new%d.go", i): "package main\n"})
		f.RunHop("state", "checkpoint", attempt.Attempt)
	}
	p := f.OpenProject()
	if err := p.Ledger.Write(b.Context(), func(tx *ledger.Tx) error { return appendHistory(tx, 2000, 49) }); err != nil {
		b.Fatal(err)
	}
	statedCount := 0
	for _, factCount := range []int{0, 50, knowledge.MaxFacts} {
		for ; statedCount < factCount; statedCount++ {
			statement := knowledge.Statement{
				Text:      fmt.Sprintf("Function %d checks the session token before it reads an account's settings.", statedCount),
				Locations: []string{fmt.Sprintf("part%d/file%d.go:3", statedCount%25, statedCount)},
			}
			if _, err := knowledge.AcceptStatement(b.Context(), p, "main", knowledge.PathContext{}, statement); err != nil {
				b.Fatal(err)
			}
		}
		b.Run(fmt.Sprint(factCount, " facts"), func(b *testing.B) {
			var durations []time.Duration
			for b.Loop() {
				start := time.Now()
				f.RunHop("context", attempt.Attempt)
				durations = append(durations, time.Since(start))
			}
			slices.Sort(durations)
			b.ReportMetric(durations[len(durations)/2].Seconds()*1000, "median-ms")
		})
	}
}

// appendHistory writes landed tasks directly to the ledger.
func appendHistory(tx *ledger.Tx, taskCount, promptsPerTask int) error {
	head, err := tx.LoadHead(ledger.AcceptedHead("main"))
	for i := 0; i < taskCount && err == nil; i++ {
		var attempt ledger.Attempt
		attempt, err = tx.OpenAttempt(ledger.Attempt{
			ID: ledger.NewAttemptID(), Task: ledger.NewTaskID(), Branch: "main", Start: head.ID, Base: head.ID, Anchor: head.ID, Status: ledger.StatusLanded,
		})
		for j := 0; j < promptsPerTask && err == nil; j++ {
			var prompt ledger.State
			prompt, err = tx.ExtendAttempt(attempt, ledger.State{Kind: ledger.Prompt, Delivery: &ledger.Delivery{Origin: ledger.FromUser}}, redact.String("Continue"))
			attempt.Head = prompt.ID
		}
		if err == nil {
			accepted := ledger.State{Kind: ledger.Accepted, Branch: "main", Task: attempt.Task, Attempt: attempt.ID, Parents: []ledger.Parent{head.AsParent(ledger.CanonicalParent)}}
			head, err = tx.AppendState(accepted, redact.String("Earlier work"))
		}
	}
	return errors.Join(err, tx.SetHead(ledger.AcceptedHead("main"), head.ID), tx.SetHead(ledger.TipHead("main"), head.ID))
}
