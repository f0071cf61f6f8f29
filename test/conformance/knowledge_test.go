package conformance

import (
	"fmt"
	"strings"
	"testing"

	"hop/test/clients"
	"hop/test/model"
)

func TestEveryClientReceivesTheBriefingAndCanAddAFact(t *testing.T) {
	runForEachClient(t, clients.Names(), func(f *fixture) {
		for i := range 18 { // exceeds the briefing's size limit
			f.RunHop("fact", "add", fmt.Sprint("Decision ", i, strings.Repeat(" and so on", 48)))
		}
		const prompt = "note-the-provider"
		f.model.AddSteps(prompt, model.RunShell(`"$HOP_BIN" fact add --at README Resend`), model.EndTurn("Noted"))
		f.requireSuccess(f.newExecCommand(f.buildHeadlessArgs(prompt)...))

		for _, part := range []string{"Hop records your work", "Decision 17 ", "more did not fit"} {
			if !f.model.HasReceived(part) {
				f.Errorf("%q did not reach the model", part)
			}
		}
		if facts := f.RunHop("fact", "list"); !strings.Contains(facts, "from "+f.clientName+" in T_") {
			requests := f.model.Requests()
			last := requests[len(requests)-1].Text
			f.Errorf("the agent's fact was not accepted; the last request ends with:\n%s", last[max(0, len(last)-4000):])
		}
	})
}
