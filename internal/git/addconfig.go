package git

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"hop/internal/environ"
	"hop/internal/pathname"
)

// AddConfig is the configuration outside a working tree that determines the result of `git add`.
type AddConfig struct {
	Digest      string   // changes whenever the configuration does
	SourceFiles []string // the files that define it, including those that do not exist

	FileMode   bool // core.fileMode: the executable bit on disk is significant
	Symlinks   bool // core.symlinks: symbolic links are checked out as links
	IgnoreCase bool
	Sparse     bool
	Precompose bool // core.precomposeUnicode, which has an effect only on macOS
	Protection pathname.Protection

	autoCRLF bool
	filters  []string // the filter drivers that have a clean or process command
}

// ReadAddConfig reads the effective AddConfig.
func (r *Repo) ReadAddConfig(ctx context.Context) (*AddConfig, error) {
	records, err := r.runRecords(ctx, invocation{args: []string{"config", "-z", "--list", "--show-origin"}})
	if err != nil {
		return nil, err
	}
	config, values, digest := &AddConfig{}, map[string]string{}, sha256.New()
	for record := range slices.Chunk(records, 2) {
		origin, inFile := strings.CutPrefix(record[0], "file:")
		if inFile {
			config.SourceFiles = append(config.SourceFiles, r.expandPath(origin, r.Dir))
		}
		key, value, hasValue := strings.Cut(record[len(record)-1], "\n")
		if !hasValue {
			value = "true"
		}
		switch section, rest, _ := strings.Cut(key, "."); section {
		case "include", "includeif":
			config.SourceFiles = append(config.SourceFiles, r.expandPath(value, filepath.Dir(origin)))
			if strings.HasPrefix(rest, "onbranch:") {
				config.SourceFiles = append(config.SourceFiles, r.GitDir+"/HEAD")
			}
		case "core", "filter", "attr":
			values[key] = value
			fmt.Fprintf(digest, "%q%q", key, value)
			if ext := filepath.Ext(rest); section == "filter" && (ext == ".clean" || ext == ".process") && value != "" {
				config.filters = append(config.filters, strings.TrimSuffix(rest, ext))
			}
		}
	}
	isEnabled := func(key string, defaultValue bool) bool {
		if value, ok := values[key]; ok {
			return parseBool(value)
		}
		return defaultValue
	}
	config.FileMode, config.Symlinks = isEnabled("core.filemode", true), isEnabled("core.symlinks", true)
	config.IgnoreCase, config.Sparse = isEnabled("core.ignorecase", false), isEnabled("core.sparsecheckout", false)
	config.Precompose = runtime.GOOS == "darwin" && isEnabled("core.precomposeunicode", false)
	config.Protection = pathname.Protection{HFS: isEnabled("core.protecthfs", runtime.GOOS == "darwin"), NTFS: isEnabled("core.protectntfs", true)}
	config.autoCRLF = isEnabled("core.autocrlf", false)

	userConfigDir := cmp.Or(environ.Get(r.env, "XDG_CONFIG_HOME"), environ.Get(r.env, "HOME")+"/.config") + "/git"
	patternFiles := []string{
		r.CommonDir + "/info/exclude", r.expandPath(cmp.Or(values["core.excludesfile"], userConfigDir+"/ignore"), r.Dir),
		r.CommonDir + "/info/attributes", r.expandPath(cmp.Or(values["core.attributesfile"], userConfigDir+"/attributes"), r.Dir),
		"/etc/gitattributes",
	}
	for _, path := range patternFiles {
		content, _ := os.ReadFile(path) // Git also ignores an unreadable file
		fmt.Fprintf(digest, "%q", content)
	}
	config.Digest = string(digest.Sum(nil))
	config.SourceFiles = append(append(config.SourceFiles, patternFiles...),
		r.GitDir+"/config.worktree", userConfigDir+"/config",
		cmp.Or(environ.Get(r.env, "GIT_CONFIG_GLOBAL"), environ.Get(r.env, "HOME")+"/.gitconfig"),
		cmp.Or(environ.Get(r.env, "GIT_CONFIG_SYSTEM"), "/etc/gitconfig"))
	slices.Sort(config.SourceFiles)
	config.SourceFiles = slices.Compact(config.SourceFiles)
	return config, nil
}

// parseBool parses a boolean configuration value.
func parseBool(value string) bool {
	return !slices.Contains([]string{"false", "no", "off", "0", ""}, strings.ToLower(value))
}

// expandPath expands a leading "~/" in path, and resolves a relative path against baseDir.
func (r *Repo) expandPath(path, baseDir string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(environ.Get(r.env, "HOME"), rest)
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(baseDir, path)
}

// IgnoreMatcher matches paths, tracked or not, against the ignore patterns. It does not reload
// changed patterns until Stop is called.
type IgnoreMatcher struct{ batchProcess }

// NewIgnoreMatcher returns an IgnoreMatcher for the working tree.
func (r *Repo) NewIgnoreMatcher() *IgnoreMatcher {
	return &IgnoreMatcher{batchProcess{repo: r, invocation: invocation{
		// Without --no-index, each query scans the whole index.
		args: []string{"check-ignore", "--no-index", "--stdin", "-z", "--verbose", "--non-matching"},
		env:  []string{"GIT_LITERAL_PATHSPECS=0"},
	}}}
}

// Match reports for each of paths whether it is ignored.
func (m *IgnoreMatcher) Match(ctx context.Context, paths []string) ([]bool, error) {
	ignored := make([]bool, len(paths))
	return ignored, m.queryPaths(ctx, paths, 4, func(i int, response []string) {
		pattern := response[2]
		ignored[i] = pattern != "" && pattern[0] != '!'
	})
}

// Conversion describes how Git may convert a file's content to a blob. Equal content with equal
// conversions gives equal blobs.
type Conversion struct {
	ConvertsContent     bool // a filter, an encoding or keyword expansion applies
	ConvertsLineEndings bool // carriage returns may be removed
	Attributes          string
}

// AttributeReader reads the attributes that control content conversion. It does not reload changed
// attributes until Stop is called.
type AttributeReader struct {
	batchProcess
	config *AddConfig
}

var conversionAttributes = []string{"text", "crlf", "eol", "filter", "ident", "working-tree-encoding"}

// NewAttributeReader returns an AttributeReader for the working tree. The file index is read only
// in a sparse checkout, for the .gitattributes files that are not on disk.
func (r *Repo) NewAttributeReader(config *AddConfig, index string) *AttributeReader {
	if !config.Sparse {
		index = r.missingIndexPath()
	}
	args := append([]string{"check-attr", "--stdin", "-z"}, conversionAttributes...)
	return &AttributeReader{batchProcess{repo: r, invocation: invocation{args: args, indexPath: index, config: privateIndexConfig}}, config}
}

// ReadConversions returns the Conversion of each of paths.
func (a *AttributeReader) ReadConversions(ctx context.Context, paths []string) ([]Conversion, error) {
	conversions := make([]Conversion, len(paths))
	return conversions, a.queryPaths(ctx, paths, 3*len(conversionAttributes), func(i int, response []string) {
		values := make([]string, len(conversionAttributes))
		for j := range values {
			if value := response[3*j+2]; value != "unspecified" {
				values[j] = value
			}
		}
		text, crlf, eol, filter, ident, encoding := values[0], values[1], values[2], values[3], values[4], values[5]
		conversions[i] = Conversion{
			ConvertsContent:     slices.Contains(a.config.filters, filter) || ident == "set" || encoding != "",
			ConvertsLineEndings: text != "unset" && (a.config.autoCRLF || text+crlf+eol != ""),
			Attributes:          strings.Join(values, " "),
		}
	})
}
