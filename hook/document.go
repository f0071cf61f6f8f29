package hook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/tailscale/hujson"
)

const byteOrderMark = "\ufeff"

// decodeSettings decodes a JSON object that may have comments, trailing commas and a byte order
// mark. Numbers are decoded as json.Number, to preserve their digits.
func decodeSettings(data []byte) (jsonObject, error) {
	// hujson rejects a final line comment that has no newline.
	data, err := hujson.Standardize(bytes.TrimPrefix(append(bytes.Clone(data), '\n'), []byte(byteOrderMark)))
	if err != nil {
		return nil, errors.New("the content is not valid JSON") // the parser's error could quote a secret
	}
	var settings jsonObject
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if decoder.Decode(&settings) != nil || settings == nil {
		return nil, errors.New("the content is not a JSON object")
	}
	return settings, nil
}

// findSetting returns the value at the path keys from the first of files that has one. Like the
// harness, it skips unreadable files.
func findSetting(files []string, keys ...string) (value any, file string) {
	for _, file := range files {
		data, _ := os.ReadFile(file)
		value, _ = decodeSettings(data)
		for _, key := range keys {
			parent, _ := value.(jsonObject)
			value = parent[key]
		}
		if value != nil {
			return value, file
		}
	}
	return nil, ""
}

// mergeSettings merges hopSettings into userSettings: objects recursively, and arrays by appending.
func mergeSettings(userSettings, hopSettings jsonObject) error {
	for key, value := range hopSettings {
		if userSettings[key] == nil {
			userSettings[key] = value
			continue
		}
		switch value := value.(type) {
		case jsonObject:
			existing, ok := userSettings[key].(jsonObject)
			if !ok {
				return fmt.Errorf("the value of %q is not an object", key)
			}
			if err := mergeSettings(existing, value); err != nil {
				return err
			}
		case []any:
			existing, ok := userSettings[key].([]any)
			if !ok {
				return fmt.Errorf("the value of %q is not an array", key)
			}
			userSettings[key] = append(existing, value...)
		}
	}
	return nil
}
