// Hop is prompt-native version control for coding agents.
//
// A command is a struct with its flags, its help text and a Run method, which makes one call
// into a package and prints the result as text or JSON. Kong fills the parameters of Run from
// the providers in providers.go. Only this file chooses exit codes.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"

	"github.com/alecthomas/kong"

	"hop/hook"
	"hop/internal/control"
	"hop/internal/demo"
	"hop/internal/proc"
	"hop/internal/usererr"
)

func main() {
	proc.Main()
	// `hop hook` is the fallback for hop-hook. It runs at every tool call, so it skips the parser.
	if len(os.Args) > 1 && os.Args[1] == "hook" {
		os.Exit(hook.Main(os.Args[2:], os.Environ(), os.Stdin, os.Stdout, os.Stderr))
	}
	a := &app{
		printer: newPrinter(os.Stdout, os.Environ()), ctx: context.Background(), args: expandAliases(os.Args[1:]), env: os.Environ(),
		stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, input: os.Stdin,
	}
	if demo.IsAgent(os.Args[0]) {
		os.Exit(a.reportOutcome(a.runDemoAgent(os.Args[0])))
	}
	err := a.run()
	if a.project != nil {
		a.project.Close()
	}
	os.Exit(a.reportOutcome(err))
}

// inputReader is a command that reads or validates its input before any provider runs, so
// that invalid input opens or creates no project.
type inputReader interface{ readInput(*app) error }

func (a *app) run() error {
	var root cli
	command, err := newParser(&root, mapSlice(a.listProviders(), kong.BindToProvider)...).Parse(a.args)
	if err != nil {
		a.isJSON = slices.Contains(a.args, "--json")
		commandPath := "hop"
		if parseErr, ok := errors.AsType[*kong.ParseError](err); ok && parseErr.Context.Selected() != nil {
			commandPath = parseErr.Context.Selected().FullPath()
		}
		return usererr.New(usererr.Usage, "%w", err).WithHint("see `%s --help`", commandPath)
	}
	a.isJSON, a.noPager = root.JSON, root.NoPager
	if a.dir, err = os.Getwd(); err != nil {
		return usererr.New(usererr.NotFound, "the working directory no longer exists: %w", err).WithHint("change to your repository")
	}
	node := command.Selected()
	needsState := !slices.Contains([]string{"version", "completion", "demo"}, node.Path())
	if a.proxied != nil {
		err = a.validateProxiedCommand(command)
	} else if needsState && a.hasAgentEnv() && control.IsStateReadOnly(a.env) {
		return a.forwardCommand(command)
	}
	if reader, ok := reflect.TypeAssert[inputReader](node.Target.Addr()); ok && err == nil {
		err = reader.readInput(a)
	}
	if err != nil {
		return err
	}
	return command.Run(a)
}

// childExitError is the exit status of an agent or a forwarded command, which prints its own errors.
type childExitError int

func (e childExitError) Error() string { return fmt.Sprintf("the agent exited with status %d", int(e)) }

// reportOutcome prints err and any JSON result, and returns the exit code.
func (a *app) reportOutcome(err error) (exitCode int) {
	if err != nil {
		userErr := usererr.From(err)
		userErr.Hint = cmp.Or(userErr.Hint, "try again; if the error persists, run `hop doctor` to find the cause")
		exitCode = userErr.Code.ExitCode()
		if status, ok := errors.AsType[childExitError](err); ok {
			userErr.Hint, exitCode = "`hop log` shows what it did", int(status)
		} else if !a.isJSON {
			a.printNotice(userErr.Message + "\nhint: " + userErr.Hint)
		}
		a.jsonObjects = append(a.jsonObjects, map[string]any{"error": userErr})
	}
	if a.isJSON {
		a.printJSON()
	}
	return exitCode
}
