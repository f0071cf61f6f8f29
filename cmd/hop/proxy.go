package main

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/alecthomas/kong"

	"hop/hook"
	"hop/internal/control"
	"hop/internal/fiforpc"
	"hop/internal/usererr"
	"hop/supervise"
)

// visitProxiedParameters calls visit with each flag and argument of command, and its prefix in
// control.ProxyableCommands. It returns an error for a command line that may not be proxied.
func visitProxiedParameters(command *kong.Context, visit func(prefix string, value *kong.Value) error) error {
	name := command.Selected().Path()
	if err := control.ValidateProxiedCommand(name, slices.Contains(command.Args, "--")); err != nil {
		return err
	}
	for _, element := range command.Path {
		value := element.Positional
		if element.Flag != nil {
			value = element.Flag.Value
		} else if value == nil {
			continue
		}
		prefix, isAllowed := control.FindProxiedParameter(name, value.Name)
		if !isAllowed {
			return usererr.New(usererr.NeedsApproval, "from a sandbox, `hop %s` does not take %s", name, value.ShortSummary()).WithHint("omit it")
		} else if err := visit(prefix, value); err != nil {
			return err
		}
	}
	return nil
}

// forwardCommand has the agent's supervisor run command outside the sandbox.
func (a *app) forwardCommand(command *kong.Context) error {
	request := fiforpc.Request{Args: a.args, Dir: a.dir}
	err := visitProxiedParameters(command, func(prefix string, value *kong.Value) (err error) {
		if name, isFile := reflect.TypeAssert[string](value.Target); prefix == control.InputPrefix && isFile {
			request.Stdin, err = a.readFile(name)
		} else if prefix == control.InputPrefix {
			request.Stdin, err = a.readFile("-")
		}
		return err
	})
	if err != nil {
		return err
	}
	socket := cmp.Or(a.getenv(hook.SocketVariable), hook.FindSupervisor(a.dir, a.getenv("CODEX_SESSION_ID"), a.conversationID()))
	if socket == "" {
		return usererr.New(usererr.NeedsApproval, "this sandbox blocks writes to Hop's state, and no supervisor runs outside it; nothing was recorded").
			WithHint("ask to run this command outside the sandbox; to avoid that, the user can start you with `hop exec` or run `hop hooks install`")
	}
	status, err := fiforpc.Call(filepath.Dir(socket), request, a.stdout, a.stderr)
	if err != nil {
		return usererr.New(usererr.Failed, "cannot reach the supervisor from this sandbox: %w", err).WithHint("ask to run this command outside the sandbox")
	}
	a.isJSON = false // the forwarded command has printed any JSON
	return childExitError(status)
}

// runProxiedCmd is run by a supervisor, with its agent's request on standard input.
type runProxiedCmd struct{}

func (runProxiedCmd) Run(a *app) error {
	a.proxied = new(supervise.ProxiedCommand)
	if err := json.UnmarshalRead(a.stdin, a.proxied, jsontext.AllowInvalidUTF8(true)); err != nil {
		return err
	}
	a.args, a.input = a.proxied.Args, bytes.NewReader(a.proxied.Stdin)
	return a.run()
}

// validateProxiedCommand returns an error for a command that the agent may not request, and
// replaces each input file by the input that was sent. forwardCommand has applied the same
// rules, but any process in the sandbox can call the supervisor directly.
func (a *app) validateProxiedCommand(command *kong.Context) error {
	return visitProxiedParameters(command, func(prefix string, value *kong.Value) error {
		switch text, isText := reflect.TypeAssert[string](value.Target); {
		case prefix == control.InputPrefix && isText:
			value.Target.SetString("-")
		case prefix == control.OwnIDPrefix && text != "":
			attempt, err := a.provideAttempt(command) // value has the target tag
			return cmp.Or(err, control.ValidateProxiedAttempt(a.proxied, attempt, text))
		}
		return nil
	})
}
