// Command measureredact reports the redactor's recall on synthetic secrets or, given paths, its
// number of findings in the text files under them.
//
//	go run ./tools/measureredact [-v] [FILE | DIRECTORY]...
package main

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"

	"hop/internal/redact"
)

func main() {
	verbose := flag.Bool("v", false, "list every miss, and every finding")
	flag.Parse()
	details := io.Discard
	if *verbose {
		details = os.Stdout
	}
	if flag.NArg() == 0 {
		for _, set := range []struct {
			name      string
			templates []template
		}{{"development templates", developmentTemplates}, {"held-out templates", heldOutTemplates}} {
			found, total := measureRecall(set.templates, details)
			fmt.Printf("%s: %d templates, %d of %d secrets found (%.2f%%)\n", set.name, len(set.templates), found, total, 100*float64(found)/float64(total))
		}
	}
	for _, root := range flag.Args() {
		findingCount, lineCount, err := countFindings(root, details)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s: %d hits in %d lines (%.2f in 10,000)\n", root, findingCount, lineCount, 1e4*float64(findingCount)/float64(max(lineCount, 1)))
	}
}

// countFindings counts the findings in every text file under root.
func countFindings(root string, details io.Writer) (findingCount, lineCount int, err error) {
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		if err != nil || bytes.IndexByte(data, 0) >= 0 {
			return err
		}
		text := string(data)
		lineCount += strings.Count(text, "\n")
		for _, f := range redact.FindSecrets(text) {
			findingCount++
			contextStart := max(strings.LastIndexByte(text[:f.Start], '\n')+1, f.Start-50)
			fmt.Fprintf(details, "%s: %s: %s«%s»\n", path, f.Kind, redact.SanitizeLine(text[contextStart:f.Start], 0), redact.SanitizeLine(text[f.Start:f.End], 50))
		}
		return nil
	})
	return findingCount, lineCount, err
}
