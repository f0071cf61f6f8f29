// Package clients configures real agent clients for tests. Each has a temporary home
// directory, a fake API key, the scripted model and only a loopback network.
//
// The clients come only from the directory in HOP_TEST_AGENTS, where .ci/install-agents
// installs them. If that variable is unset, tests that need a client are skipped.
//
//	func TestMain(m *testing.M) { clients.IsolateNetwork(); m.Run() }
//
//	client := clients.New(t, "codex", server, root)
//	cmd := exec.Command(client.Program, append(client.HeadlessArgs, "add a greeting")...)
//	cmd.Dir, cmd.Env = root, client.Env
package clients

import (
	"encoding/json/v2"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hop/test/model"
)

const agentsDirVariable = "HOP_TEST_AGENTS"

// Names lists the clients that can be run offline.
func Names() []string {
	return []string{"claude", "codex", "gemini", "copilot", "opencode"}
}

// Client is a configured agent client.
type Client struct {
	// Program is the path of its executable, which is also on the PATH in Env.
	Program string
	// Home is its HOME.
	Home string
	// Env is its complete environment.
	Env []string
	// HeadlessArgs select the non-interactive mode, and must be followed by a prompt.
	// InteractiveArgs select the terminal UI. With either, the client edits files and runs
	// commands without asking for permission.
	HeadlessArgs, InteractiveArgs []string

	t    testing.TB
	name string
}

type object = map[string]any

// New configures the client name as for a user who has logged in and trusted trustedDirs.
// Codex also needs [Client.ApproveHooks].
func New(t testing.TB, name string, server *model.Server, trustedDirs ...string) *Client {
	t.Helper()
	return NewInHome(t, createTempDir(t), name, server, trustedDirs...)
}

// RequireInstalled skips the test if HOP_TEST_AGENTS is unset.
func RequireInstalled(t testing.TB) {
	t.Helper()
	if os.Getenv(agentsDirVariable) == "" {
		t.Skipf("%s is not set; .ci/install-agents installs the clients", agentsDirVariable)
	}
	requireIsolation(t)
}

// NewInHome is like New, but uses the existing temporary directory home, which different
// clients may share.
func NewInHome(t testing.TB, home, name string, server *model.Server, trustedDirs ...string) *Client {
	t.Helper()
	RequireInstalled(t)
	if selected := strings.Fields(os.Getenv("HOP_TEST_CLIENTS")); len(selected) > 0 && !slices.Contains(selected, name) {
		t.Skipf("HOP_TEST_CLIENTS does not list %s", name)
	}
	agentsDir := os.Getenv(agentsDirVariable)
	binDir := filepath.Join(agentsDir, "node_modules", ".bin")
	baseDir := createTempDir(t)
	c := &Client{Program: filepath.Join(binDir, name), Home: home, t: t, name: name}
	if _, err := os.Stat(c.Program); err != nil {
		t.Fatalf("%v; run .ci/install-agents %s", err, agentsDir)
	}
	// Codex does not run if HOME is inside TMPDIR.
	tempDir := filepath.Join(baseDir, "tmp")
	c.requireNoError(os.Mkdir(tempDir, 0o700))
	c.Env = []string{
		"HOME=" + c.Home, "TMPDIR=" + tempDir, "XDG_RUNTIME_DIR=" + tempDir, "SHELL=/bin/bash", "LANG=C.UTF-8", "TERM=xterm-256color",
		"PATH=" + strings.Join([]string{binDir, c.createToolsDir(baseDir), "/usr/bin", "/bin"}, ":"), "GIT_CONFIG_NOSYSTEM=1",
	}
	switch name {
	case "claude":
		c.setUpClaude(server.URL, tempDir, trustedDirs)
	case "codex":
		c.setUpCodex(server.URL, trustedDirs)
	case "gemini":
		c.setUpGemini(server.URL, trustedDirs)
	case "copilot":
		c.setUpCopilot(server.URL, agentsDir, trustedDirs)
	case "opencode":
		c.setUpOpencode(server.URL)
	}
	return c
}

// requireIsolation fails the test if any network interface other than loopback is up.
func requireIsolation(t testing.TB) {
	t.Helper()
	interfaces, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			t.Fatalf("the network interface %s is up; call clients.IsolateNetwork from TestMain, on Linux", i.Name)
		}
	}
}

// createTempDir creates a directory with a short path, because clients create sockets in it.
// Their child processes may still write to it when a test ends, which would fail the cleanup
// of t.TempDir.
func createTempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "agent") //nolint:usetesting // see above
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// createToolsDir creates a directory with links to node and git, so that PATH includes no
// other program that is installed beside them.
func (c *Client) createToolsDir(baseDir string) string {
	dir := filepath.Join(baseDir, "bin")
	c.requireNoError(os.Mkdir(dir, 0o700))
	for _, tool := range []string{"node", "git"} {
		path, err := exec.LookPath(tool)
		c.requireNoError(err)
		c.requireNoError(os.Symlink(path, filepath.Join(dir, tool)))
	}
	return dir
}

const fakeKey = "not-a-key-only-the-scripted-model-takes-it"

func (c *Client) setUpClaude(url, tempDir string, trustedDirs []string) {
	c.Env = append(c.Env, "ANTHROPIC_BASE_URL="+url, "ANTHROPIC_API_KEY="+fakeKey, "CLAUDE_CODE_TMPDIR="+tempDir,
		"DISABLE_TELEMETRY=1", "DISABLE_AUTOUPDATER=1", "DISABLE_ERROR_REPORTING=1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1")
	projects := object{}
	for _, dir := range trustedDirs {
		projects[dir] = object{"hasTrustDialogAccepted": true}
	}
	c.writeJSON(".claude.json", object{
		"hasCompletedOnboarding": true, "projects": projects,
		"customApiKeyResponses": object{"approved": []string{fakeKey[len(fakeKey)-20:]}},
	})
	c.InteractiveArgs = []string{"--allowedTools=Bash", "--permission-mode=acceptEdits"}
	c.HeadlessArgs = []string{"--allowedTools=Bash", "--permission-mode=acceptEdits", "-p"}
}

func (c *Client) setUpCodex(url string, trustedDirs []string) {
	c.Env = append(c.Env, "SCRIPTED_KEY="+fakeKey)
	c.appendToFile(codexConfig, fmt.Sprintf(`model = "gpt-6.1-sol"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = { plugins = false, apps = false, daemon_auto_start = false, daemon_updates = false }

# Test repositories are under /tmp, and must not all be writable for that.
[sandbox_workspace_write]
exclude_slash_tmp = true

[model_providers.scripted]
name = "scripted"
base_url = "%s/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
`, url))
	for _, dir := range trustedDirs {
		c.appendToFile(codexConfig, fmt.Sprintf("\n[projects.%q]\ntrust_level = \"trusted\"\n", dir))
	}
	c.InteractiveArgs = []string{"--sandbox=workspace-write", "--ask-for-approval=never"}
	c.HeadlessArgs = []string{"exec", "--sandbox=workspace-write"}
}

func (c *Client) setUpGemini(url string, trustedDirs []string) {
	c.Env = append(c.Env, "GOOGLE_GEMINI_BASE_URL="+url, "GEMINI_API_KEY="+fakeKey)
	c.writeJSON(".gemini/settings.json", object{
		"security":  object{"auth": object{"selectedType": "gemini-api-key"}},
		"privacy":   object{"usageStatisticsEnabled": false},
		"telemetry": object{"enabled": false},
		"general":   object{"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
	})
	trustRules := object{}
	for _, dir := range trustedDirs {
		trustRules[dir] = "TRUST_FOLDER"
	}
	c.writeJSON(".gemini/trustedFolders.json", trustRules)
	c.InteractiveArgs = []string{"--model=gemini-2.5-flash", "--yolo"}
	c.HeadlessArgs = []string{"--model=gemini-2.5-flash", "--yolo", "-p"}
}

func (c *Client) setUpCopilot(url, agentsDir string, trustedDirs []string) {
	c.Env = append(c.Env, "COPILOT_OFFLINE=true", "COPILOT_AUTO_UPDATE=false", "COPILOT_MODEL=scripted",
		"COPILOT_PROVIDER_BASE_URL="+url+"/v1", "COPILOT_PROVIDER_API_KEY="+fakeKey,
		"COPILOT_CACHE_HOME="+filepath.Join(agentsDir, "cache")) // shared between tests, because Copilot CLI extracts itself there slowly
	c.writeJSON(".copilot/config.json", object{"trustedFolders": append([]string{}, trustedDirs...)})
	c.InteractiveArgs = []string{"--allow-all-tools"}
	c.HeadlessArgs = []string{"--allow-all-tools", "-p"}
}

func (c *Client) setUpOpencode(url string) {
	c.Env = append(c.Env, "OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_LSP_DOWNLOAD=1",
		"OPENCODE_DISABLE_DEFAULT_PLUGINS=1", "npm_config_offline=true")
	c.writeJSON(".config/opencode/opencode.json", object{
		"autoupdate": false, "share": "disabled", "model": "scripted/model",
		"provider": object{"scripted": object{
			"npm":     "@ai-sdk/openai-compatible",
			"options": object{"baseURL": url + "/v1", "apiKey": fakeKey},
			"models":  object{"model": object{"tool_call": true}},
		}},
	})
	c.HeadlessArgs = []string{"run"}
}

func (c *Client) writeJSON(name string, value object) {
	data, err := json.Marshal(value, json.Deterministic(true))
	c.requireNoError(err)
	c.appendToFile(name, string(data))
}

func (c *Client) appendToFile(name, text string) {
	path := filepath.Join(c.Home, name)
	existing, _ := os.ReadFile(path)
	c.requireNoError(os.MkdirAll(filepath.Dir(path), 0o700))
	c.requireNoError(os.WriteFile(path, append(existing, text...), 0o600))
}

func (c *Client) requireNoError(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("set up %s: %v", c.name, err)
	}
}
