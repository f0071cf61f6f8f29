package hook

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// newJSONEdit edits Hop's entries in the user's JSON settings file. It preserves the user's text
// byte for byte, including comments, and formats Hop's entries to match.
func newJSONEdit(path string, hopSettings jsonObject) fileEdit {
	// The round trip converts Hop's values to the types that decoding a file produces.
	hopSettings, _ = decodeSettings([]byte(encodeJSON(hopSettings)))
	return fileEdit{path, func(text string) (installed, uninstalled string, err error) {
		if uninstalled, err = removeEntries(text, hopSettings); err != nil || len(hopSettings) == 0 {
			return text, uninstalled, err
		}
		if installed, err = addEntries(uninstalled, hopSettings); areSettingsEqual(text, installed) {
			installed = text // the entries are already correct, so keep the order that the user gave them
		}
		return installed, uninstalled, err
	}}
}

func addEntries(text string, hopSettings jsonObject) (string, error) {
	if strings.TrimSpace(text) == "" {
		text = "{}\n"
	}
	doc, err := parseDocument(text)
	if err != nil {
		return "", err
	}
	err = doc.mergeObject(doc.rootObject(), hopSettings, 1)
	return doc.String(), err
}

func removeEntries(text string, hopSettings jsonObject) (string, error) {
	if strings.TrimSpace(text) == "" {
		return text, nil
	}
	doc, err := parseDocument(text)
	if err != nil || !removeHopEntries(&doc.root, hopSettings) {
		return text, err
	}
	// Delete a file that is now empty, or has only the version key that Hop added.
	rest := strings.Join(strings.Fields(doc.String()), "")
	if rest == "{}" || rest == `{"version":1}` && hopSettings["version"] != nil {
		return "", nil
	}
	return doc.String(), nil
}

// areSettingsEqual reports whether a and b differ only in formatting and order.
func areSettingsEqual(a, b string) bool {
	first, _ := decodeSettings([]byte(a))
	second, _ := decodeSettings([]byte(b))
	return reflect.DeepEqual(sortArrays(first), sortArrays(second))
}

func sortArrays(value any) any {
	switch value := value.(type) {
	case jsonObject:
		for key, member := range value {
			value[key] = sortArrays(member)
		}
	case []any:
		slices.SortFunc(value, func(a, b any) int { return cmp.Compare(encodeJSON(a), encodeJSON(b)) })
	}
	return value
}

// document is the syntax tree of a settings file, with its formatting.
type document struct {
	root            hujson.Value
	byteOrderMark   string // "" if the file has none
	newline, indent string
}

func parseDocument(text string) (*document, error) {
	if _, err := decodeSettings([]byte(text)); err != nil {
		return nil, err
	}
	body := strings.TrimPrefix(text, byteOrderMark)
	doc := &document{byteOrderMark: strings.TrimSuffix(text, body), newline: "\n", indent: "  "}
	if strings.Contains(body, "\r\n") {
		doc.newline = "\r\n"
	}
	var err error
	if doc.root, err = hujson.Parse([]byte(body)); err != nil {
		return nil, err
	}
	if members := doc.rootObject().Members; len(members) > 0 {
		if _, indent, found := strings.CutLast(string(members[0].Name.BeforeExtra), "\n"); found && strings.Trim(indent, " \t") == "" {
			doc.indent = indent
		}
	}
	return doc, nil
}

func (d *document) String() string { return d.byteOrderMark + d.root.String() }

func (d *document) rootObject() *hujson.Object {
	top, _ := d.root.Value.(*hujson.Object) // parseDocument validated the type
	return top
}

// mergeObject merges hopSettings into parent, whose members are indented depth levels. New entries
// go after the existing ones.
func (d *document) mergeObject(parent *hujson.Object, hopSettings jsonObject, depth int) error {
	for _, key := range slices.Sorted(maps.Keys(hopSettings)) {
		existing := findMember(parent, key)
		if existing == nil {
			var last *hujson.Value
			if n := len(parent.Members); n > 0 {
				last = &parent.Members[n-1].Value
			}
			value := d.formatValue(hopSettings[key], depth)
			name := hujson.Value{Value: hujson.String(key), BeforeExtra: d.buildEntryPrefix(last, &value, &parent.AfterExtra, depth)}
			value.BeforeExtra = hujson.Extra(" ")
			parent.Members = append(parent.Members, hujson.ObjectMember{Name: name, Value: value})
			continue
		}
		switch expected := hopSettings[key].(type) {
		case jsonObject:
			inner, ok := existing.Value.(*hujson.Object)
			if !ok {
				return fmt.Errorf("the value of %q is not an object", key)
			}
			if err := d.mergeObject(inner, expected, depth+1); err != nil {
				return err
			}
		case []any:
			list, ok := existing.Value.(*hujson.Array)
			if !ok {
				return fmt.Errorf("the value of %q is not an array", key)
			}
			d.appendElements(list, expected, depth+1)
		}
	}
	return nil
}

func (d *document) appendElements(list *hujson.Array, items []any, depth int) {
	for _, item := range items {
		var last *hujson.Value
		if n := len(list.Elements); n > 0 {
			last = &list.Elements[n-1]
		}
		value := d.formatValue(item, depth)
		value.BeforeExtra = d.buildEntryPrefix(last, &value, &list.AfterExtra, depth)
		list.Elements = append(list.Elements, value)
	}
}

// formatValue returns the syntax tree of v, indented for depth.
func (d *document) formatValue(v any, depth int) hujson.Value {
	indented := jsontext.Value(encodeJSON(v))
	_ = indented.Indent(jsontext.WithIndentPrefix(strings.Repeat(d.indent, depth)), jsontext.WithIndent(d.indent))
	value, _ := hujson.Parse([]byte(strings.ReplaceAll(string(indented), "\n", d.newline))) // encodeJSON returns valid JSON
	return value
}

// buildEntryPrefix returns the whitespace and comments that precede a new last entry. closing is
// the text before the container's closing bracket; a comment there belongs to last, so it moves
// into the prefix. If last has a trailing comma, entry gets one too.
func (d *document) buildEntryPrefix(last, entry *hujson.Value, closing *hujson.Extra, depth int) hujson.Extra {
	comment := strings.TrimRight(string(*closing), " \t\r\n")
	*closing = (*closing)[len(comment):]
	if last == nil && len(*closing) == 0 {
		*closing = hujson.Extra(d.newline + strings.Repeat(d.indent, depth-1))
	}
	if last != nil && last.AfterExtra != nil {
		entry.AfterExtra = hujson.Extra{}
	}
	return hujson.Extra(comment + d.newline + strings.Repeat(d.indent, depth))
}

// findMember returns the value of key, or nil. With duplicate keys it returns the last.
func findMember(container *hujson.Object, key string) *hujson.Value {
	for i := range slices.Backward(container.Members) {
		if getString(container.Members[i].Name) == key {
			return &container.Members[i].Value
		}
	}
	return nil
}

// getString returns the text of a string value, or "" for any other type.
func getString(value hujson.Value) string {
	if literal, ok := value.Value.(hujson.Literal); ok && literal.Kind() == '"' {
		return literal.String()
	}
	return ""
}

// removeHopEntries removes from value the hooks that any version of Hop wrote, at any depth, the
// array elements listed in hopSettings, and any container that this leaves empty.
func removeHopEntries(value *hujson.Value, hopSettings any) (isChanged bool) {
	switch container := value.Value.(type) {
	case *hujson.Object:
		expected, _ := hopSettings.(jsonObject)
		for i := range slices.Backward(container.Members) {
			m := &container.Members[i]
			if !removeHopEntries(&m.Value, expected[getString(m.Name)]) {
				continue
			}
			if isChanged = true; isEmptyContainer(m.Value) {
				container.Members = deleteEntry(container.Members, i, &container.AfterExtra, func(m *hujson.ObjectMember) (*hujson.Value, *hujson.Value) { return &m.Name, &m.Value })
			}
		}
	case *hujson.Array:
		expected, _ := hopSettings.([]any)
		for i := range slices.Backward(container.Elements) {
			item := &container.Elements[i]
			shouldDelete := isHopHook(*item) || slices.Contains(expected, any(getString(*item)))
			if !shouldDelete && !removeHopEntries(item, nil) {
				continue
			}
			// Remove a matcher group that has no hooks left.
			if group, ok := item.Value.(*hujson.Object); ok && findMember(group, "hooks") == nil {
				shouldDelete = true
			}
			if isChanged = true; shouldDelete {
				container.Elements = deleteEntry(container.Elements, i, &container.AfterExtra, func(v *hujson.Value) (*hujson.Value, *hujson.Value) { return v, v })
			}
		}
	}
	return isChanged
}

// isHopHook recognizes Hop's handlers by their --installed argument.
func isHopHook(value hujson.Value) bool {
	handler, ok := value.Value.(*hujson.Object)
	return ok && slices.ContainsFunc(handler.Members, func(m hujson.ObjectMember) bool {
		command := getString(m.Value)
		return strings.Contains(command, installedFlag+string(User)+" || ") || strings.Contains(command, installedFlag+string(Project)+" || ")
	})
}

// isEmptyContainer reports whether value is an object or array with no entries and no comments.
func isEmptyContainer(value hujson.Value) bool {
	compact := strings.Join(strings.Fields(hujson.Value{Value: value.Value}.String()), "")
	return compact == "{}" || compact == "[]"
}

// deleteEntry deletes entries[i] and reverses buildEntryPrefix: a preceding comment is preserved,
// and so is the presence or absence of a trailing comma.
func deleteEntry[E any](entries []E, i int, closing *hujson.Extra, getBounds func(*E) (first, last *hujson.Value)) []E {
	first, last := getBounds(&entries[i])
	comment, hasTrailingComma := strings.TrimRight(string(first.BeforeExtra), " \t\r\n"), last.AfterExtra != nil
	entries = slices.Delete(entries, i, i+1)
	following := closing
	if i < len(entries) {
		next, _ := getBounds(&entries[i])
		following = &next.BeforeExtra
	} else if i > 0 {
		if _, previous := getBounds(&entries[i-1]); hasTrailingComma && previous.AfterExtra == nil {
			previous.AfterExtra = hujson.Extra{}
		} else if !hasTrailingComma && previous.AfterExtra != nil {
			comment, previous.AfterExtra = string(previous.AfterExtra)+comment, nil
		}
	}
	if strings.Contains(comment, "//") && !bytes.HasPrefix(bytes.TrimLeft(*following, " \t\r"), []byte("\n")) {
		comment += "\n" // terminate the line comment
	}
	*following = append(hujson.Extra(comment), *following...)
	return entries
}
