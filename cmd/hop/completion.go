package main

import (
	"cmp"
	"embed"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"hop/hook"
	"hop/internal/control"
	"hop/internal/project"
	"hop/internal/redact"
)

// The scripts only call `hop complete`, so an upgrade does not make them outdated.
//
//go:embed completion
var completionScripts embed.FS

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"One of ${enum}."`
}

func (completionCmd) Help() string {
	return `Completes commands, flags, agents and recent ids. Add your shell's line to its
startup file; in zsh, after compinit. The Debian package needs none.

Examples:

	eval "$(hop completion bash)"
	eval "$(hop completion zsh)"
	hop completion fish | source`
}

func (c completionCmd) Run(a *app) error {
	script, err := completionScripts.ReadFile("completion/hop." + c.Shell)
	return a.render(map[string]any{"shell": c.Shell, "script": string(script)}, err, func() { a.printIndented("", string(script)) })
}

// completeCmd is run by the completion scripts, with the words up to the cursor. It prints
// one candidate per line, with a tab before its description.
type completeCmd struct {
	Words []string `arg:"" optional:""`
}

// fileCompletions tells the script to complete file names itself.
var fileCompletions = []control.Completion{{Word: ":files"}}

func (c completeCmd) Run(a *app, command *kong.Context) error {
	if len(c.Words) == 0 {
		return nil
	}
	state := completionState{node: command.Model.Node}
	for _, word := range c.Words[:len(c.Words)-1] {
		state.consumeWord(word)
	}
	for _, completion := range a.listCompletions(state, c.Words[len(c.Words)-1]) {
		a.printf("%s\t%s", completion.Word, redact.SanitizeLine(strings.TrimSuffix(completion.Description, "."), 70))
	}
	return nil
}

// completionState is the position of a partial command line in the grammar.
type completionState struct {
	node          *kong.Node
	pendingFlag   *kong.Flag // a flag that still needs its value
	argumentCount int
	isPassthrough bool // the remaining words belong to another program
}

func (s *completionState) consumeWord(word string) {
	childIndex := slices.IndexFunc(s.node.Children, func(child *kong.Node) bool { return child.Name == word })
	switch {
	case s.isPassthrough:
	case s.pendingFlag != nil:
		if word != "=" { // bash splits --flag=value into three words
			s.pendingFlag = nil
		}
	case word == "--":
		s.isPassthrough = true
	case strings.HasPrefix(word, "-"):
		s.pendingFlag = s.findValueFlag(word)
	case childIndex >= 0:
		s.node = s.node.Children[childIndex]
	default:
		argument := s.findNextArgument()
		s.isPassthrough = argument != nil && argument.Passthrough
		s.argumentCount++
	}
}

func (s completionState) listFlags() []*kong.Flag {
	levels := s.node.AllFlags(true)
	slices.Reverse(levels)
	return slices.Concat(levels...)
}

// findValueFlag returns the non-boolean flag that word names, or nil.
func (s completionState) findValueFlag(word string) *kong.Flag {
	for _, flag := range s.listFlags() {
		if !flag.IsBool() && (word == "--"+flag.Name || word == "-"+string(flag.Short)) {
			return flag
		}
	}
	return nil
}

// findNextArgument returns the positional argument that the next word would be, or nil.
func (s completionState) findNextArgument() *kong.Value {
	for i, argument := range s.node.Positional {
		if i == s.argumentCount || argument.IsCumulative() { // only the last can be cumulative
			return argument
		}
	}
	return nil
}

// listCompletions lists the candidates that start with prefix, the word at the cursor.
func (a *app) listCompletions(s completionState, prefix string) (candidates []control.Completion) {
	name, value, hasValue := strings.Cut(prefix, "=")
	flagPrefix := ""
	switch {
	case s.isPassthrough:
		return fileCompletions
	case s.pendingFlag != nil:
		prefix = strings.TrimPrefix(prefix, "=")
		candidates = a.listValueCompletions(s.pendingFlag.Value, prefix)
	case hasValue && s.findValueFlag(name) != nil:
		flagPrefix, prefix = name+"=", value
		candidates = a.listValueCompletions(s.findValueFlag(name).Value, prefix)
	case strings.HasPrefix(prefix, "-"):
		for _, flag := range s.listFlags() {
			candidates = append(candidates, control.Completion{Word: "--" + flag.Name, Description: flag.Help})
		}
	case s.findNextArgument() != nil:
		candidates = a.listValueCompletions(s.findNextArgument(), prefix)
	case s.argumentCount == 0:
		for _, child := range s.node.Children {
			if !child.Hidden {
				candidates = append(candidates, control.Completion{Word: child.Name, Description: child.Help})
			}
		}
	}
	if slices.Equal(candidates, fileCompletions) {
		return candidates
	}
	candidates = slices.DeleteFunc(candidates, func(c control.Completion) bool {
		return !strings.HasPrefix(strings.ToLower(c.Word), strings.ToLower(prefix))
	})
	for i := range candidates {
		candidates[i].Word = flagPrefix + candidates[i].Word
	}
	return candidates
}

// listValueCompletions lists the possible values of a flag or an argument. Their kind is given
// by its complete tag or target tag, or else by its name.
func (a *app) listValueCompletions(value *kong.Value, prefix string) []control.Completion {
	switch kind := cmp.Or(value.Tag.Get("complete"), textIf(value.Tag.Has("target"), "id"), value.Name); {
	case value.Enum != "":
		choices := slices.DeleteFunc(value.EnumSlice(), func(choice string) bool { return choice == "" })
		return mapSlice(choices, func(choice string) control.Completion { return control.Completion{Word: choice} })
	case kind == "agent":
		return mapSlice(hook.All(), func(h *hook.Harness) control.Completion { return control.Completion{Word: h.Programs[0]} })
	case kind == "path" || value.Tag.PlaceHolder == "FILE":
		return fileCompletions
	case kind != "id" && kind != "fact":
		return nil
	default:
		p, err := project.Open(a.ctx, a.dir, a.env) // not loadProject: completion runs no recovery
		if err != nil {
			return nil
		}
		defer p.Close()
		if kind == "id" {
			return control.ListIDCompletions(p, prefix)
		}
		session, _ := a.findSession(p) // on failure, the checked-out branch is used
		return control.ListFactCompletions(a.ctx, p, session)
	}
}
