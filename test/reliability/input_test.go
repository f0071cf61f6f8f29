package reliability

import (
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"hop/capture"
	"hop/hook"
	"hop/test/hoptest"
)

const sampleSentence = "Make the parser accept a trailing comma, as in config.go line 42.\n"

func generateText(size int) string {
	return strings.Repeat(sampleSentence, size/len(sampleSentence)+1)[:size]
}

func (f *fixture) newCommandWithStdin(input string, args ...string) *exec.Cmd {
	cmd := f.Command(args...)
	cmd.Stdin = strings.NewReader(input)
	return cmd
}

func TestOversizedInputIsRejectedAndNotRecorded(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	attempt := f.beginDivergedAttempt()
	before := f.RunHop("graph", "--json")
	for expectedMessage, cmd := range map[string]*exec.Cmd{
		"longer than 32 MiB": f.newCommandWithStdin(generateText(capture.MaxPromptBytes+1), "begin", "--heredoc"),
		"larger than 4 MiB":  f.newCommandWithStdin(generateText(4<<20+1), "propose", attempt.Attempt, "--manifest", "-"),
	} {
		if result := f.RunCommand(cmd); result.ExitCode != 1 || !strings.Contains(result.Stderr, expectedMessage) {
			t.Errorf("expected exit code 1 and %q, actual result: %+v", expectedMessage, result)
		}
	}
	if after := f.RunHop("graph", "--json"); after != before {
		t.Errorf("the graph has changed:\n%s", after)
	}
	payload := fmt.Sprintf(`{ printf '{"hook_event_name":"UserPromptSubmit","session_id":"main","prompt":"'; head -c %d /dev/zero | tr '\0' a; echo '"}'; }`, hook.MaxPayloadBytes)
	if result := f.RunCommand(f.Command("exec", "sh", "-c", payload+" | hop-hook claude")); !strings.Contains(result.Stdout+result.Stderr, "limit of 64") {
		t.Errorf("expected a size limit error for the payload, actual result: %+v", result)
	}
}

func TestOversizedCheckOutputKeepsItsStartAndEnd(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	type checked struct{ Evidence []struct{ Output string } }
	output := hoptest.RunJSON[checked](f.Fixture, "check", f.beginDivergedAttempt().Attempt, "--", "echo first; seq 1000000; echo last").Evidence[0].Output
	if len(output) > 1<<20+200 || !strings.HasPrefix(output, "first\n") || !strings.HasSuffix(output, "last\n") {
		t.Errorf("the stored output has %d bytes, expected at most 1 MiB with its first and last lines", len(output))
	}
}

func TestFilesWithByteOrderMarkAndCRLFAreAccepted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "\ufeff# Ours\r\n[[check]]\r\nname = \"env\" # it needs the copy\r\nrun = \"test -s .env\"\r\n")
	f.WriteFile(".worktreeinclude", "\ufeff.env\r\n# and no more\r\n")
	attempt := f.beginDivergedAttempt()
	result := f.RunCommand(f.newCommandWithStdin("\ufeff{\r\n\"summary\": \"Do it\"\r\n}\r\n", "land", attempt.Attempt, "--manifest", "-"))
	if !strings.Contains(result.Stdout, "Do it") || !strings.Contains(result.Stdout, "env passed") {
		t.Errorf("expected the summary and a passed check, actual result: %+v", result)
	}
	f.WriteFile("hop.toml", "[land]\nretry = 2\n")
	f.assertCommandResult(1, "retries", "trust")
}

// BenchmarkGrowth measures how a command's CPU time and memory scale with its input size.
func BenchmarkGrowth(b *testing.B) {
	inputs := []struct {
		name     string
		baseSize int
		command  func(f *hoptest.Fixture, size int) *exec.Cmd
	}{
		{"prompt bytes", 100_000, func(f *hoptest.Fixture, size int) *exec.Cmd {
			cmd := f.Command("begin", "--session", "talk", "--heredoc")
			cmd.Stdin = strings.NewReader(generateText(size))
			return cmd
		}},
		{"output bytes", 1_000_000, func(f *hoptest.Fixture, size int) *exec.Cmd {
			return f.Command("check", "--json", f.BeginAttempt("Print", nil).Attempt, "--", fmt.Sprintf("yes '%s' | head -c %d", strings.TrimSpace(sampleSentence), size))
		}},
		{"landed files", 100, func(f *hoptest.Fixture, size int) *exec.Cmd {
			files := map[string]string{}
			for i := range size {
				files[fmt.Sprintf("%d/%d", i%50, i)] = fmt.Sprint(i, generateText(2000))
			}
			return f.Command("land", f.BeginAttempt("Write", files).Attempt)
		}},
	}
	for _, input := range inputs {
		for _, size := range []int{input.baseSize, 10 * input.baseSize, 100 * input.baseSize} {
			b.Run(fmt.Sprint(input.name, "/", size), func(b *testing.B) {
				var seconds, peak float64
				for b.Loop() {
					f := hoptest.New(b, nil)
					cmd := input.command(f, size)
					if result := f.RunCommand(cmd); result.ExitCode != 0 {
						b.Fatal(result.Stderr)
					}
					seconds += (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
					peak = float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
				}
				if runtime.GOOS == "linux" {
					peak *= 1024
				}
				b.ReportMetric(1000*seconds/float64(b.N), "cpu-ms")
				b.ReportMetric(peak/1e6, "peak-MB")
			})
		}
	}
}
