package impact

import (
	"fmt"
	"strings"
	"testing"
)

// BenchmarkAnalyzeContent measures the hook latency added by an edit to a 1,000-line file.
func BenchmarkAnalyzeContent(b *testing.B) {
	var source strings.Builder
	for i := range 50 {
		fmt.Fprintf(&source, "// Handle%d answers.\nfunc (s *Server) Handle%[1]d(ctx context.Context, name string) error {\n", i)
		for j := range 16 {
			fmt.Fprintf(&source, "\tresult%d, err := analyzer.store.Load(ctx, name, \"key %d\")\n", j, i)
		}
		source.WriteString("}\n\n")
	}
	for b.Loop() {
		file := FileChange{Path: "server.go"}
		file.analyzeContent(source.String(), source.String()+"func added() {}\n")
	}
}
