package redact

import (
	"go/build"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func BenchmarkPrompt(b *testing.B) {
	prompt := strings.Repeat("Add password reset emails to src/auth, with a token that expires after an hour. Keep the API as it is. ", 5)
	b.SetBytes(int64(len(prompt)))
	for b.Loop() {
		String(prompt)
	}
}

// BenchmarkTriggerIndex measures the one-time cost of the first call in a process.
func BenchmarkTriggerIndex(b *testing.B) {
	for b.Loop() {
		newTriggerIndex()
	}
}

func readGoSource(b *testing.B) string {
	b.Helper()
	source, err := os.ReadFile(filepath.Join(build.Default.GOROOT, "src", "net", "http", "server.go"))
	if err != nil {
		b.Fatal(err)
	}
	return string(source)
}

func BenchmarkLargeText(b *testing.B) {
	for _, testCase := range [][2]string{
		{"source", readGoSource(b)},
		{"colors", "\x1b[31ma\x1b[0m "},
		{"vendor keys", githubKey + "\n"},
		{"passwords", "password=hunter2\n"},
		{"one keyword", "key"},
		{"bare names", "key "},
		{"nested names", "token="},
		{"prose", "password for "},
		{"prefixes", "sk-ant-api03 xox"},
		{"key headers", privateKeyHeader},
		{"urls", "://a:b"},
		{"commands", "mysql -p "},
	} {
		for name, size := range map[string]int{"1MB": 1e6, "10MB": 1e7} {
			b.Run(testCase[0]+"/"+name, func(b *testing.B) {
				text := strings.Repeat(testCase[1], size/len(testCase[1]))
				b.SetBytes(int64(len(text)))
				b.ReportAllocs()
				for b.Loop() {
					String(text)
				}
			})
		}
	}
}

func BenchmarkWriter(b *testing.B) {
	source := []byte(readGoSource(b))
	for name, size := range map[string]int{"80B": 80, "32KB": 32 << 10} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(source)))
			w := NewWriter(io.Discard)
			for b.Loop() {
				for chunk := range slices.Chunk(source, size) {
					_, _ = w.Write(chunk)
				}
			}
		})
	}
}
