package hook

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

// installedFlag, followed by a Scope, marks a hook that is installed in a settings file. A hook
// that was injected for one launch lacks it.
const installedFlag = "--installed="

// injectedVariable names the harness whose hooks were injected into this launch.
const injectedVariable = "HOP_HOOKS"

// relay is one run of hop-hook.
type relay struct {
	harness           *Harness
	eventName         string // in the harness's terms
	scope             Scope
	env               environment
	startTime         time.Time
	event             Event
	startedSupervisor bool // workspace setup may then delay the reply
}

// Main implements hop-hook. args is HARNESS [EVENT] [--installed=SCOPE]. It reads the harness's
// payload from stdin and writes the reply to stdout.
//
// A prompt that could not be recorded is blocked, with a hint. A failure blocks no other event. The
// exit status is 0, or 1 if the event cannot be identified. It is never 2, which several harnesses
// interpret as a blocking decision.
func Main(args, env []string, stdin io.Reader, stdout, stderr io.Writer) int {
	r, err := newRelay(args, env)
	if err != nil {
		fmt.Fprintf(stderr, "hop: %v\nhint: agents run hop-hook HARNESS themselves; start one with hop exec AGENT\n", err)
		return 1
	}
	reply, err := r.relayEvent(stdin)
	switch kind := cmp.Or(r.event.Kind, r.harness.lookupKind(r.eventName)); {
	case err == nil:
	case kind == PromptSubmit:
		reply = Reply{Block: "hop: this prompt was not recorded, so it was not sent: " + formatWithHint(err)}
	case kind == Stop:
		reply = Reply{Notice: fmt.Sprintf("hop: this turn may not have landed: %v; run hop board", err)}
	case r.eventName == "":
		fmt.Fprintln(stderr, "hop:", formatWithHint(err))
		return 1
	}
	if output := r.harness.encodeReply(r.eventName, reply); output != "" {
		fmt.Fprintln(stdout, output)
	}
	return 0
}

// formatWithHint appends a hint to err, unless it already has one from hop adopt.
func formatWithHint(err error) string {
	const hint = "\nhint: "
	switch text := err.Error(); {
	case strings.Contains(text, hint):
		return text
	case errors.Is(err, errTooLarge):
		return text + hint + "put the text in a file and name the file in a shorter prompt"
	case errors.Is(err, errMalformed):
		return text + hint + "check that this version of Hop supports this version of the agent"
	default:
		return text + hint + "send it again; if that fails, run hop doctor and restart the agent"
	}
}

func newRelay(args, env []string) (*relay, error) {
	if len(args) == 0 {
		return nil, errors.New("missing HARNESS argument")
	}
	harness, ok := Lookup(args[0])
	if !ok {
		return nil, fmt.Errorf("unknown harness %q", args[0])
	}
	r := &relay{harness: harness, env: env, startTime: time.Now()}
	for _, arg := range args[1:] {
		if scope, ok := strings.CutPrefix(arg, installedFlag); ok {
			r.scope = Scope(scope)
		} else {
			r.eventName = arg
		}
	}
	return r, nil
}

// relayEvent sends the event to its supervisor. It returns the zero Reply if the event is ignored
// or has no supervisor.
func (r *relay) relayEvent(stdin io.Reader) (reply Reply, err error) {
	defer func() {
		if recover() != nil { // the panic value may quote the payload
			reply, err = Reply{}, errors.New("hop-hook failed unexpectedly")
		}
	}()
	parseErr := r.readEvent(stdin)
	isInjected := r.getVariable(injectedVariable) == r.harness.Name
	if r.scope != "" && isInjected || parseErr == nil && r.event.Kind == "" {
		return Reply{}, nil
	}
	socket, commonDir := r.getVariable(SocketVariable), ""
	if socket == "" {
		if commonDir = r.findProject(); commonDir == "" {
			return Reply{}, nil
		}
	}
	if parseErr != nil {
		return Reply{}, parseErr
	}

	var conn *os.File
	if socket != "" {
		conn, err = dialSocket(socket)
	} else {
		conn, err = r.dialConversationSupervisor(commonDir)
	}
	if conn == nil {
		return Reply{}, err
	}
	defer conn.Close()
	if r.scope != "" && !electScope(conn.Name(), r.harness.Name, r.scope) {
		return Reply{}, nil
	}
	if r.event.Transcript == "" && r.harness.locateTranscript != nil {
		r.event.Transcript = r.harness.locateTranscript(InstallTarget{Home: r.env.get("HOME"), Env: r.env}, r.event.Conversation)
	}
	finalKind := SessionEnd
	if r.harness.HeadlessSupportsContinue {
		finalKind = Stop
	}
	if r.event.Kind == finalKind && r.event.Transcript != "" && r.harness.readFinalMessage != nil {
		r.event.Message = r.harness.readFinalMessage(r.event)
	}
	r.event.Caller = Caller{PID: os.Getpid(), ParentPID: os.Getppid()}
	return sendEvent(conn, &r.event, r.replyDeadline())
}

// readEvent sets r.event. After a parse error it still tries to set r.eventName.
func (r *relay) readEvent(stdin io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(stdin, MaxPayloadBytes+1))
	if err != nil {
		return fmt.Errorf("read the hook's input: %w", err)
	}
	r.event, r.eventName, err = r.harness.parseEvent(r.eventName, data)
	if err != nil && r.eventName == "" {
		for _, event := range r.harness.events {
			if event.kind == PromptSubmit && bytes.Contains(data, []byte(`"`+event.name+`"`)) {
				r.eventName = event.name
			}
		}
	}
	return err
}

// getVariable returns one of Hop's variables, or its copy with geminiVariablePrefix.
func (r *relay) getVariable(name string) string {
	return cmp.Or(r.env.get(name), r.env.get(geminiVariablePrefix+name))
}

// hookDeadline is when the hook must have replied to the harness.
func (r *relay) hookDeadline() time.Time {
	return r.startTime.Add(r.harness.lookupKind(r.eventName).hookTimeout())
}

// replyDeadline is when the supervisor must have replied to the hook.
func (r *relay) replyDeadline() time.Time {
	if deadline := time.Now().Add(supervisorReplyTimeout); r.event.Kind != Stop && !r.startedSupervisor && deadline.Before(r.hookDeadline()) {
		return deadline
	}
	return r.hookDeadline()
}
