package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"hop/hook"
	"hop/internal/control"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/sandbox"
	"hop/supervise"
)

type hooksCmd struct {
	Install   hooksInstallCmd   `cmd:"" project:"launch" help:"Add Hop's hooks to an agent's settings."`
	Uninstall hooksUninstallCmd `cmd:"" help:"Remove Hop's hooks from an agent's settings."`
	Status    hooksStatusCmd    `cmd:"" help:"Show where Hop's hooks are installed."`
}

func (hooksCmd) Help() string {
	return `For an agent that you start from an editor or a desktop app; "hop exec" needs no
installed hooks. Only Hop's own entries are changed. The agent is also allowed to write to
Hop's workspaces. Outside a Hop project, the hooks do nothing.

Examples:

	hop hooks install claude
	hop hooks install --user`
}

// hooksFlags select the settings that a command acts on.
type hooksFlags struct {
	Agents []string `arg:"" optional:"" name:"agent" help:"claude, codex, gemini, copilot, opencode or cursor."`
	User   bool     `help:"Use your user settings, which apply to every Hop project, instead of this project's."`

	harnesses []*hook.Harness
}

func (f *hooksFlags) readInput(*app) error {
	if len(f.Agents) == 0 {
		f.harnesses = hook.All()
	}
	for _, name := range f.Agents {
		harness, ok := hook.Lookup(name)
		if !ok {
			return usererr.New(usererr.Usage, "Hop has no hooks for %q", name).
				WithHint("pass claude, codex, gemini, copilot, opencode or cursor; `hop exec` runs any other program")
		}
		f.harnesses = append(f.harnesses, harness)
	}
	return nil
}

func (a *app) findUserHookTarget() (control.HookTarget, error) {
	executables, executablesErr := findExecutables()
	home, err := sandbox.ResolveHome(a.env)
	return control.HookTarget{
		Scope: hook.User, Home: a.getenv("HOME"), Env: a.env, HookCommand: executables.HookCommand, WorkspacesDir: home.WorkspacesDir(),
	}, cmp.Or(executablesErr, err)
}

// provideHookTarget returns the project's settings or, with --user, the user's, which need no project.
// If the project does not open, it returns the user's with the error.
func (a *app) provideHookTarget(command *kong.Context) (control.HookTarget, error) {
	userTarget, err := a.findUserHookTarget()
	if err != nil {
		return control.HookTarget{}, err
	} else if command.Selected().Target.FieldByName("User").Bool() {
		return userTarget, nil
	}
	p, err := a.provideProject(command)
	if err != nil {
		return userTarget, err
	}
	return userTarget.ScopeToProject(p)
}

// setHookChangesResult reports the files that were changed, or unchangedMessage if there are none.
func (a *app) setHookChangesResult(reports []control.HookReport, unchangedMessage string) {
	a.setResult(map[string]any{"hooks": reports}, func() {
		for _, report := range reports {
			a.printEach(report.Agent+": wrote ", report.Written)
			a.printEach(report.Agent+": removed ", report.Removed)
			a.printEach(report.Agent+": next, ", report.Steps)
		}
		if len(reports) > 0 && !slices.ContainsFunc(reports, control.HookReport.HasChanges) {
			a.printf("%s", unchangedMessage)
		}
	})
}

type hooksInstallCmd struct{ hooksFlags }

func (hooksInstallCmd) Help() string {
	return `Without an agent argument, installs for every agent on your PATH. Without --user, this
makes the repository a Hop project.`
}

func (c *hooksInstallCmd) readInput(a *app) error {
	if len(c.Agents) > 0 {
		return c.hooksFlags.readInput(a)
	}
	if c.harnesses = listInstalledHarnesses(); len(c.harnesses) == 0 {
		return usererr.New(usererr.NotFound, "no agent that Hop has hooks for is on your PATH").WithHint("pass one, as in `hop hooks install claude`")
	}
	return nil
}

func listInstalledHarnesses() []*hook.Harness {
	return slices.DeleteFunc(hook.All(), func(h *hook.Harness) bool { return supervise.RequireProgram(h.Programs[0]) != nil })
}

func (c hooksInstallCmd) Run(a *app, target control.HookTarget) error {
	reports, err := target.Install(a.ctx, c.harnesses, a.printNotice)
	a.setHookChangesResult(reports, "The hooks are already installed.")
	return err
}

type hooksUninstallCmd struct{ hooksFlags }

func (c hooksUninstallCmd) Run(a *app, target control.HookTarget) error {
	reports, err := target.Uninstall(c.harnesses)
	a.setHookChangesResult(reports, "There were no hooks to remove.")
	return err
}

type hooksStatusCmd struct{ hooksFlags }

func (c hooksStatusCmd) Run(a *app, command *kong.Context) error {
	target, err := a.provideHookTarget(command)
	if usererr.Is(err, usererr.NotFound) && target.Scope == hook.User {
		a.printNotice("this is not a Hop project, so no hook acts here")
	} else if err != nil {
		return err
	}
	reports, err := target.ReadStatus(c.harnesses)
	return a.render(map[string]any{"hooks": reports}, err, func() {
		rows := []row{newHeaderRow("AGENT", "SCOPE", "HOOKS", "IN")}
		for _, report := range reports {
			rows = append(rows, row{report.Agent, report.Scope, report.State, textIf(report.State != hook.NotInstalled, strings.Join(report.Files, ", "))})
		}
		a.printTable("", rows)
		if slices.ContainsFunc(reports, func(r control.HookReport) bool { return r.State == hook.Outdated }) {
			a.printNotice("`hop hooks install` updates outdated hooks")
		}
	})
}

// adoptCmd is run by an installed hook, at the first prompt of an agent that Hop did not launch.
type adoptCmd struct {
	Agent   string `required:""`
	Session string `required:""`
}

func (c adoptCmd) Run(a *app, p *project.Project, executables supervise.Executables) error {
	return control.Adopt(a.ctx, p, executables, c.Agent, c.Session)
}

type skillCmd struct {
	Install skillInstallCmd `cmd:"" project:"create" help:"Write the skill to the directories that agents load skills from."`
}

type skillInstallCmd struct {
	User bool `help:"Install in your home directory, for every project, instead of in this one."`
}

func (skillInstallCmd) Help() string {
	return `The skill tells any agent to call "hop begin" first and "hop land" last. Use it where
Hop can neither launch the agent nor install hooks. It contains no machine-specific
paths, so a project's copy can be committed.`
}

func (skillInstallCmd) Run(a *app, target control.HookTarget) error {
	files, err := hook.InstallSkill(target.InstallTarget)
	return a.render(map[string]any{"files": files}, err, func() { a.printEach("Wrote ", files) })
}
