package hook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"time"

	"hop/internal/usererr"
)

// codexHook is one hook in Codex's hooks/list response.
type codexHook struct {
	Command string `json:"command"`
	Enabled bool   `json:"enabled"`
	Trust   string `json:"trustStatus"`
}

// preflightCodex checks that the user has approved Hop's hooks, because Codex silently skips
// unapproved hooks.
func preflightCodex(ctx context.Context, l *launchBuilder) error {
	if l.Confined && isCodexSandboxed(l) {
		return usererr.New(usererr.Unsupported, "codex cannot start its own sandbox inside --confine, so none of its commands would run; nothing was started").
			WithHint("remove --confine, or give codex --sandbox danger-full-access, which also gives it network access")
	}
	hooks, err := listCodexHooks(ctx, l)
	if err != nil {
		return usererr.New(usererr.Unsupported, "cannot tell whether codex will run Hop's hooks: %w", err).
			WithHint("check that codex starts without Hop, and update it")
	}
	bypassesTrust := l.hasWord("--dangerously-bypass-hook-trust")
	if l.hasWord("--ignore-user-config") && !bypassesTrust {
		return l.newHooksDisabledError("--ignore-user-config", "remove that flag: your approval of the hooks is stored in that configuration")
	}
	isApproved := true
	for _, event := range l.harness.events {
		command := l.harness.buildHookCommand(l.HookCommand, event, "")
		i := slices.IndexFunc(hooks, func(hook codexHook) bool { return hook.Command == command })
		if i < 0 || !hooks[i].Enabled {
			return l.newHooksDisabledError("your configuration of codex", "run codex features enable hooks, and enable Hop's hooks under /hooks")
		}
		isApproved = isApproved && (bypassesTrust || hooks[i].Trust == "trusted" || hooks[i].Trust == "managed")
	}
	switch {
	case isApproved:
	case l.headless:
		return usererr.New(usererr.NeedsApproval, "codex runs Hop's hooks only once you have approved them; nothing was started").
			WithHint("run hop exec codex in a terminal and approve them when it asks; that is needed once")
	default:
		l.warnings = append(l.warnings, "codex will ask you to review Hop's hooks; until you approve them, nothing is recorded or landed")
	}
	return nil
}

// listCodexHooks calls hooks/list on an app server with this launch's settings.
func listCodexHooks(ctx context.Context, l *launchBuilder) ([]codexHook, error) {
	args, err := buildCodexOverrides(l)
	if err != nil {
		return nil, err
	}
	for _, feature := range l.getFlagValues("--enable") {
		args = append(args, "--enable", feature)
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, l.Args[0], append(args, "app-server")...)
	cmd.Dir, cmd.Env = l.Dir, l.env
	requests, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	responses, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	// The program may be a launcher whose child keeps the pipe open after the launcher is killed.
	cmd.Cancel = func() error { return errors.Join(responses.Close(), cmd.Process.Kill()) }
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	hooks, err := callHooksList(requests, responses, l.Dir)
	_ = requests.Close() // the server exits at EOF
	_ = cmd.Wait()
	return hooks, err
}

func callHooksList(requests io.Writer, responses io.Reader, dir string) ([]codexHook, error) {
	const listID = 2
	for _, request := range []jsonObject{
		{"id": 1, "method": "initialize", "params": jsonObject{"clientInfo": jsonObject{"name": "hop", "version": "1"}}},
		{"method": "initialized"},
		{"id": listID, "method": "hooks/list", "params": jsonObject{"cwds": []string{dir}}},
	} {
		if err := writeJSONLine(requests, request); err != nil {
			return nil, fmt.Errorf("send a request to codex app-server: %w", err)
		}
	}
	for decoder := json.NewDecoder(responses); ; {
		var response struct {
			ID     int
			Error  struct{ Message string }
			Result struct {
				Data []struct{ Hooks []codexHook }
			}
		}
		switch err := decoder.Decode(&response); {
		case err != nil:
			return nil, fmt.Errorf("read a response from codex app-server: %w", err)
		case response.ID == listID && len(response.Result.Data) == 0:
			return nil, fmt.Errorf("codex app-server listed no hooks: %s", response.Error.Message)
		case response.ID == listID:
			return response.Result.Data[0].Hooks, nil
		}
	}
}
