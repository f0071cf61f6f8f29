package main

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/alecthomas/kong"

	"hop/internal/control"
	"hop/ledger"
	"hop/test/hoptest"
)

// Kong resolves the parameters of Run by reflection, so the compiler does not check them.
func TestEveryRunParameterHasAProvider(t *testing.T) {
	t.Parallel()
	provided := []reflect.Type{reflect.TypeFor[*app](), reflect.TypeFor[*kong.Context]()}
	for _, provider := range new(app).listProviders() {
		provided = append(provided, reflect.TypeOf(provider).Out(0))
	}
	for _, command := range newParser(new(cli)).Model.Leaves(false) {
		hasTarget := slices.ContainsFunc(command.Values(), func(value *kong.Value) bool { return value.Tag.Has("target") })
		for parameter := range command.Target.MethodByName("Run").Type().Ins() {
			switch {
			case !slices.Contains(provided, parameter):
				t.Errorf("hop %s: no provider returns %s", command.Path(), parameter)
			case (parameter == reflect.TypeFor[ledger.Ref]() || parameter == reflect.TypeFor[ledger.Attempt]()) && !hasTarget:
				t.Errorf("hop %s: %s needs a flag or an argument with the target tag", command.Path(), parameter)
			case parameter == reflect.TypeFor[control.HookTarget]() && !command.Target.FieldByName("User").IsValid():
				t.Errorf("hop %s: %s needs a User field", command.Path(), parameter)
			}
		}
	}
}

func TestInvalidInputAndProjectlessCommandsCreateNoProject(t *testing.T) {
	t.Parallel()
	f := hoptest.New(t, nil)
	for _, args := range [][]string{
		{"version"}, {"--help"}, {"begin"}, {"begin", " "}, {"exec", "no-such-program"}, {"run", "--agent", "no-such-program", "Work"},
		{"fact", "supersede", ""}, {"fact", "invalidate", ""}, {"hooks", "install", "vim"}, {"skill", "install", "--user"},
	} {
		f.RunCommand(f.Command(args...))
		if _, err := os.Stat(filepath.Join(f.Dir, ".git", "hop")); err == nil {
			t.Fatalf("hop %q created a project", args)
		}
	}
}
