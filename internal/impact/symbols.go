package impact

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"hop/internal/outline"
	"hop/internal/policy"
	"hop/ledger"
)

// analyzeSymbols sets the symbol fields of f by comparing the outlines of before and after.
func (f *FileChange) analyzeSymbols(language outline.Language, before, after string) {
	oldOutline, newOutline := outline.Parse(language, before), outline.Parse(language, after)
	f.AddedSymbols, f.AddedReferences = map[string]string{}, formatAddedReferences(oldOutline, newOutline)
	for name, symbol := range newOutline.Symbols {
		old := oldOutline.Symbols[name]
		if old == nil || f.From != "" {
			f.AddedSymbols[name] = fmt.Sprint(symbol.Signatures)
		}
		if symbol.Digest != 0 && (old == nil || old.Digest != symbol.Digest) {
			f.ChangedResources[formatSelector(policy.SymbolKind, name)] = fmt.Sprintf("%x", symbol.Digest)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(oldOutline.Symbols)) {
		old, symbol := oldOutline.Symbols[name], newOutline.Symbols[name]
		b := BreakingChange{Symbol: name, Change: symbolRemoved, Signature: fmt.Sprint(old.Signatures), Private: old.Private}
		switch {
		case symbol == nil && old.Digest != 0:
			f.ChangedResources[formatSelector(policy.SymbolKind, name)] = ""
		case symbol == nil, f.From != "":
		case areOverloadsCompatible(symbol.Signatures, old.Signatures):
			continue
		default:
			b.Change = signatureChanged
		}
		if symbol != nil || !isReexported(language, name, f.AddedReferences) {
			f.BreakingChanges = append(f.BreakingChanges, b)
		}
	}
}

// isReexported reports whether a file that no longer declares name appears to import it, which
// in language also re-exports it.
func isReexported(language outline.Language, name, references string) bool {
	references = " " + references + " "
	return language != outline.Go && language != outline.Java && (strings.Contains(references, " "+name+" ") || language == outline.Rust && strings.Contains(references, " ."+name+" "))
}

// areOverloadsCompatible reports whether calls to each old signature still match a new one.
func areOverloadsCompatible(newSignatures, oldSignatures []outline.Signature) bool {
	return len(newSignatures) == 0 || !slices.ContainsFunc(oldSignatures, func(old outline.Signature) bool {
		return !slices.ContainsFunc(newSignatures, func(s outline.Signature) bool { return s.IsCompatibleWith(old) })
	})
}

// formatAddedReferences returns the value of FileChange.AddedReferences. CodeLines has no
// comments or string contents, so the result contains no free text.
func formatAddedReferences(oldOutline, newOutline outline.Outline) string {
	names := map[string]bool{}
	for _, line := range listAddedLines(oldOutline.CodeLines, newOutline.CodeLines) {
		outline.VisitIdentifiers(line, func(name string, qualified bool) {
			if qualified {
				name = "." + name
			}
			names[name] = true
		})
	}
	return strings.Join(slices.Sorted(maps.Keys(names)), " ")
}

// reference is an identifier in one side's added lines that may refer to a symbol to which the
// other side makes a breaking change.
type reference struct {
	ledger.Subject
	breakingChange BreakingChange
	referringFile  FileChange
	qualified      bool // preceded by . or ::
}

// splitSymbol splits Type.member. For any other symbol, owner is "".
func splitSymbol(symbol string) (owner, name string) {
	if owner, name, ok := strings.Cut(symbol, "."); ok {
		return owner, name
	}
	return "", symbol
}

// getReferenceName returns the identifier that refers to symbol: for a constructor, its type.
func getReferenceName(symbol string) string {
	owner, name := splitSymbol(symbol)
	if name == "__init__" || name == "constructor" {
		return owner
	}
	return name
}

// findBrokenReferences matches, by name only, the breaking changes of breakingSide with the
// identifiers in the added lines of referringSide.
func findBrokenReferences(breakingSide, referringSide changeSet) (references []reference) {
	breaks := indexBreakingChanges(breakingSide, referringSide)
	if len(breaks) == 0 {
		return nil
	}
	for _, file := range referringSide.Files {
		language := outline.DetectLanguage(file.Path)
		for identifier := range strings.FieldsSeq(file.AddedReferences) {
			name, qualified := strings.CutPrefix(identifier, ".")
			for _, ref := range breaks[name] {
				ref.UsedIn, ref.referringFile, ref.qualified = file.Path, file, qualified
				// If both sides changed a file identically, its references are already updated.
				if outline.DetectLanguage(ref.Path) == language && !slices.ContainsFunc(breakingSide.Files, file.hasSameResult) {
					references = append(references, ref)
				}
			}
		}
	}
	return references
}

func (f FileChange) hasSameResult(other FileChange) bool {
	return f.Path == other.Path && f.After == other.After
}

// indexBreakingChanges indexes the breaking changes of breakingSide by reference name. It omits
// those that other also makes, since other has already adapted to them.
func indexBreakingChanges(breakingSide, other changeSet) map[string][]reference {
	type symbolKey struct{ symbol, path string }
	sharedBreaks, declaringFiles := map[symbolKey]bool{}, map[string][]FileChange{}
	for _, file := range other.Files {
		for _, b := range file.BreakingChanges {
			sharedBreaks[symbolKey{b.Symbol, file.oldPath()}] = true
		}
	}
	for _, file := range breakingSide.Files {
		for symbol := range file.AddedSymbols {
			declaringFiles[symbol] = append(declaringFiles[symbol], file)
		}
	}
	breaks := map[string][]reference{}
	for _, file := range breakingSide.Files {
		for _, b := range file.BreakingChanges {
			if b.Change == symbolRemoved && len(declaringFiles[b.Symbol]) > 0 {
				b.Change = classifyMove(b, file, declaringFiles[b.Symbol])
			}
			if name := getReferenceName(b.Symbol); b.Change != "" && !sharedBreaks[symbolKey{b.Symbol, file.oldPath()}] {
				subject := ledger.Subject{Name: formatSelector(policy.SymbolKind, b.Symbol), Path: file.oldPath(), By: breakingSide.id, Change: b.Change}
				breaks[name] = append(breaks[name], reference{Subject: subject, breakingChange: b})
			}
		}
	}
	return breaks
}

// classifyMove returns the BreakingChange.Change of a symbol that was removed from the file
// from and added to the files to, or "" if its references remain valid.
func classifyMove(b BreakingChange, from FileChange, to []FileChange) string {
	to = slices.DeleteFunc(slices.Clone(to), func(f FileChange) bool { return f.AddedSymbols[b.Symbol] != b.Signature })
	owner, _ := splitSymbol(b.Symbol)
	switch {
	case len(to) == 0:
		return signatureChanged
	case owner != "", slices.ContainsFunc(to, func(f FileChange) bool { return getModulePath(f.Path) == getModulePath(from.oldPath()) }):
		return ""
	}
	return symbolMoved
}

// getModulePath returns the path by which other files import the declarations of the file name.
func getModulePath(name string) string {
	module := strings.TrimSuffix(name, path.Ext(name))
	language := outline.DetectLanguage(name)
	if _, inPackage, ok := strings.Cut(name, "/java/"); ok && language == outline.Java {
		name = inPackage // tests and sources share packages
	}
	if language == outline.Go || language == outline.Java || slices.Contains([]string{"index", "__init__", "mod", "lib"}, path.Base(module)) {
		return path.Dir(name)
	}
	return module
}

// confirmReferences returns the subjects of the references that pass isPlausible.
func (analyzer *Analyzer) confirmReferences(ctx context.Context, references []reference) (subjects []ledger.Subject, err error) {
	var parsedKey, source string
	var fileOutline outline.Outline
	for _, ref := range references {
		if ref.UsedIn+string(ref.By) != parsedKey {
			if source, _, err = analyzer.readText(ctx, ref.referringFile.After); err != nil {
				return nil, err
			}
			parsedKey, fileOutline = ref.UsedIn+string(ref.By), outline.Parse(outline.DetectLanguage(ref.UsedIn), source)
		}
		if ref.isPlausible(source, fileOutline) && !slices.Contains(subjects, ref.Subject) {
			subjects = append(subjects, ref.Subject)
		}
	}
	return subjects, nil
}

// isPlausible reports whether ref can refer to the changed symbol, given the referring file's
// source. Without type information, a common name counts only if the file also mentions the
// symbol's type or module.
func (ref reference) isPlausible(source string, fileOutline outline.Outline) bool {
	language := outline.DetectLanguage(ref.Path)
	owner, name := splitSymbol(ref.breakingChange.Symbol)
	if referenceName := getReferenceName(ref.breakingChange.Symbol); referenceName != name || name == owner { // a constructor
		if ref.breakingChange.Change != signatureChanged {
			return false
		}
		owner, name = "", referenceName
	}
	sameFile, sameModule := ref.referringFile.oldPath() == ref.Path, getModulePath(ref.referringFile.oldPath()) == getModulePath(ref.Path)
	// An unqualified name refers to a member only in Java, and in a Go composite literal.
	reachable := owner == "" || ref.qualified || language == outline.Java && sameFile || language == outline.Go && strings.Contains(source, owner+"{")
	switch {
	case !reachable, ref.breakingChange.Private && !sameFile && (language != outline.Go || !sameModule):
		return false
	case language == outline.Rust && owner != "" && unicode.IsUpper(rune(name[0])): // an enum variant
		return strings.Contains(source, owner+"::"+name) || sameFile && strings.Contains(source, "Self::"+name)
	case sameFile:
		return ref.breakingChange.Change != symbolMoved && (owner != "" || !ref.qualified)
	case hasDeclaration(fileOutline, owner, name) && (owner != "" || !ref.qualified):
		return false
	case owner != "":
		return hasIdentifier(source, owner) || isDistinctiveName(name)
	case language == outline.Go && !sameModule:
		return ref.qualified && (path.Dir(ref.Path) == "." || strings.Contains(source, path.Base(path.Dir(ref.Path))+"."+name))
	case language == outline.Java && !sameModule:
		imported := "." + path.Base(path.Dir(ref.Path)) + "."
		return strings.Contains(source, imported+name) || strings.Contains(source, imported+"*")
	case sameModule:
		return language != outline.Go || !ref.qualified
	}
	return hasIdentifier(source, path.Base(getModulePath(ref.Path))) || ref.breakingChange.Change != symbolMoved && isDistinctiveName(name)
}

// hasDeclaration reports whether the file declares name: as a member if owner is not "".
func hasDeclaration(fileOutline outline.Outline, owner, name string) bool {
	for symbol := range fileOutline.Symbols {
		if symbolOwner, symbolName := splitSymbol(symbol); symbolName == name && (symbolOwner == "") == (owner == "") {
			return true
		}
	}
	return false
}

func hasIdentifier(source, identifier string) (found bool) {
	if strings.ContainsAny(identifier, "-.") {
		return strings.Contains(source, identifier)
	}
	outline.VisitIdentifiers(source, func(name string, _ bool) { found = found || name == identifier })
	return found
}

// isDistinctiveName reports whether name has several words and is long enough that two
// unrelated symbols are unlikely to share it.
func isDistinctiveName(name string) bool {
	return len(name) >= 9 && !strings.HasPrefix(name, "__") && strings.ContainsFunc(name[1:], func(r rune) bool { return r == '_' || unicode.IsUpper(r) })
}
