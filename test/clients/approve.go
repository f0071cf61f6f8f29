package clients

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"

	"hop/hook"
)

const codexConfig = ".codex/config.toml"

// ApproveHooks has the same effect as Codex's hook review dialog: it approves the hooks that
// Hop injects with hookCommand, and any that are installed for the user or for the checkout
// at root. For other clients it does nothing.
func (c *Client) ApproveHooks(root string, hookCommand ...string) {
	c.t.Helper()
	if c.name != "codex" {
		return
	}
	codex, _ := hook.Lookup(c.name)
	prepared, err := codex.Prepare(hook.Launch{Args: []string{c.Program}, Dir: root, HookCommand: hookCommand})
	c.requireNoError(err)
	cmd := exec.CommandContext(c.t.Context(), c.Program, slices.Concat(prepared.Args[1:], []string{"app-server"})...)
	cmd.Dir, cmd.Env = root, c.Env
	requests, err := cmd.StdinPipe()
	c.requireNoError(err)
	responses, err := cmd.StdoutPipe()
	c.requireNoError(err)
	c.requireNoError(cmd.Start())
	_, err = fmt.Fprintf(requests, `{"id":1,"method":"initialize","params":{"clientInfo":{"name":"test","version":"1"}}}
{"method":"initialized"}
{"id":2,"method":"hooks/list","params":{"cwds":[%q]}}
`, root)
	c.requireNoError(err)

	var response struct {
		ID     int
		Result struct {
			Data []struct {
				Hooks []struct{ Key, CurrentHash, TrustStatus string }
			}
		}
	}
	for decoder := json.NewDecoder(responses); response.ID != 2; {
		c.requireNoError(decoder.Decode(&response))
	}
	c.requireNoError(requests.Close())
	c.requireNoError(cmd.Wait())
	for _, listedHook := range response.Result.Data[0].Hooks {
		if listedHook.TrustStatus == "untrusted" {
			c.appendToFile(codexConfig, fmt.Sprintf("\n[hooks.state.%q]\ntrusted_hash = %q\n", listedHook.Key, listedHook.CurrentHash))
		}
	}
}
