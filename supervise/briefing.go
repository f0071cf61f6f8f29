package supervise

import (
	"context"
	"fmt"
	"strings"

	"hop/internal/knowledge"
	"hop/internal/project"
	"hop/internal/shellquote"
	"hop/ledger"
	"hop/supervise/session"
)

// summaryRule is how an agent declares its work done. Every prompt repeats it, because a long
// conversation loses its briefing.
const summaryRule = "When, and only when, your change is finished and should be committed, end your last message with one line:" +
	" `Summary: ` and a commit subject for everything that is not yet committed."

// describeWorkspace tells a model which directory is its own.
func (s *supervisor) describeWorkspace() string {
	text := fmt.Sprintf("Your workspace is %s.", s.recorder.Sandbox.Dir)
	if s.spec.isAdopted() {
		text += fmt.Sprintf(" It is your own copy of %s. Read, edit and run everything there, by absolute path or after `cd`, and change nothing in the original."+
			" Begin shell commands that start servers with `eval \"$(%s env)\"` there, for your own ports and temporary directory.", s.project.Root.Dir, s.spec.Executables.Hop)
	}
	return text
}

// buildBriefing returns what a model is told once in each conversation. The part about
// Hop precedes the project's facts, because a harness truncates from the end.
func (s *supervisor) buildBriefing() string {
	text := s.describeWorkspace() + fmt.Sprintf(" Hop records your work there. "+summaryRule+" Hop then checks the files and commits them to the user's branch,"+
		" so you need not commit, push or switch branches. Leave that line out when you ask a question, or the work is partial or an experiment, or has"+
		" debugging code: nothing is committed without it, and your edits stay for the next turn."+
		" Never use `git stash`: other agents share it. Servers should listen on $PORT (yours are %s)."+
		" `%[2]s context` shows what other agents are doing. If you establish something lasting that the code does not show,"+
		" such as a decision or a constraint, `%[2]s fact add --type TYPE --at PATH TEXT` passes it on to later agents.",
		s.recorder.Sandbox.Ports, shellquote.Quote(s.spec.Executables.Hop))
	var facts string
	attempt, err := s.recorder.LoadAttempt()
	if err == nil {
		facts, err = LoadProjectBriefing(s.workerContext, s.project, attempt.Branch)
	}
	if err != nil {
		s.log.WriteNotice(err.Error())
	}
	return strings.TrimSpace(text + "\n\n" + facts)
}

// LoadProjectBriefing returns the facts that an agent on branch starts with, or "".
func LoadProjectBriefing(ctx context.Context, p *project.Project, branch string) (string, error) {
	head, err := p.Ledger.LoadHead(ledger.AcceptedHead(branch))
	if err != nil {
		return "", err
	}
	facts, err := knowledge.RefreshBriefing(ctx, p, head)
	if err != nil {
		return "", fmt.Errorf("read the project's facts: %w", err)
	}
	return knowledge.RenderBriefing(facts), nil
}

// buildPromptContext returns what the model receives with the prompt of reply.
func (s *supervisor) buildPromptContext(reply session.SendReply) string {
	prompt := reply.Prompt
	text := fmt.Sprintf("Hop recorded this prompt as %s, in attempt %s of task %s. ", prompt.State.ID, prompt.Attempt.ID, prompt.Attempt.Task)
	if text += s.recorder.TakeSetupReminder() + reply.Context; reply.NeedsBriefing {
		return text + s.buildBriefing()
	}
	return text + s.describeWorkspace() + " " + summaryRule
}
