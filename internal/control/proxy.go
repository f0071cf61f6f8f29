package control

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/sandbox"
	"hop/supervise"
)

// Prefixes of the parameters in ProxyableCommands.
const (
	OwnIDPrefix = "@" // an id, which must belong to the agent's own session
	InputPrefix = "<" // an input, which the agent's process reads and sends with the request
)

// ProxyableCommands maps each command that a supervisor runs for a sandboxed agent to all the
// flags and arguments that the command may be given.
var ProxyableCommands = map[string]string{
	"begin":            "agent session text <heredoc",
	"check":            "@id",
	"claim add":        "@attempt mode ttl selector",
	"claim list":       "attempt",
	"claim release":    "@attempt selector",
	"context":          "@id",
	"env":              "@id",
	"fact add":         "type at confidence expires text",
	"fact invalidate":  "fact reason",
	"fact list":        "all flagged type",
	"fact supersede":   "type at confidence expires fact text",
	"land":             "@id summary <manifest",
	"progress":         "@attempt summary <summary-file",
	"propose":          "@id summary <manifest",
	"state checkpoint": "@id <manifest",
	"state inspect":    "@id",
	"state show":       "@id",
	"task inspect":     "@id",
}

// ValidateProxiedCommand returns an error if a supervisor may not run command. hasSeparator
// is whether the command line contains "--".
func ValidateProxiedCommand(command string, hasSeparator bool) error {
	if ProxyableCommands[command] == "" {
		return usererr.New(usererr.NeedsApproval, "this sandbox blocks writes to Hop's state, and `hop %s` is not forwarded to the supervisor", command).
			WithHint("only context, state, task, check, propose, land, claim, fact, progress and env are forwarded; ask the user to run any other command")
	} else if command == "check" && hasSeparator {
		return usererr.New(usererr.NeedsApproval, "from a sandbox, only the checks of hop.toml can be run").WithHint("run `hop check`, or run the command without Hop")
	}
	return nil
}

// FindProxiedParameter reports whether a proxied command may have the flag or argument name, and with which prefix.
func FindProxiedParameter(command, name string) (prefix string, isAllowed bool) {
	for parameter := range strings.FieldsSeq(ProxyableCommands[command] + " json no-pager") {
		if strings.TrimLeft(parameter, OwnIDPrefix+InputPrefix) == name {
			return strings.TrimSuffix(parameter, name), true
		}
	}
	return "", false
}

// ValidateProxiedAttempt returns an error unless attempt, which id names, belongs to the agent that sent command.
func ValidateProxiedAttempt(command *supervise.ProxiedCommand, attempt ledger.Attempt, id string) error {
	if attempt.Session != command.Session {
		return usererr.New(usererr.NeedsApproval, "%s belongs to another session, and from a sandbox only your own attempt is accessible", id).WithHint("omit the id")
	}
	return nil
}

// ApplyProxiedContext sets p's session and subdirectory to those of the agent that sent command.
func ApplyProxiedContext(p *project.Project, command *supervise.ProxiedCommand) error {
	session, err := p.Ledger.LoadSession(command.Session)
	p.WorkspaceSession = command.Session
	for _, rootDirectory := range []string{p.Root.Dir, session.Workspace} {
		if subdir, ok := strings.CutPrefix(command.Dir, rootDirectory+"/"); ok && filepath.IsLocal(subdir) {
			p.Subdir = subdir
		}
	}
	return err
}

// IsStateReadOnly reports whether this process is denied writes to the state directory that
// env selects. It attempts a write, because access(2) does not reflect Landlock rules.
func IsStateReadOnly(env []string) bool {
	home, err := sandbox.ResolveHome(env)
	if err != nil {
		return false
	}
	var probe *os.File
	if err = os.MkdirAll(home.State, 0o700); err == nil {
		probe, err = os.CreateTemp(home.State, "probe")
	}
	if err == nil {
		probe.Close()
		os.Remove(probe.Name())
	}
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
}
