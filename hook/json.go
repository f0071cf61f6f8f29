package hook

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
)

type jsonObject = map[string]any

// encodeJSON returns value as one line of JSON, with sorted keys and no HTML escaping. It panics
// on a value that cannot be encoded, which this package never builds.
func encodeJSON(value any) string {
	data, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsontext.EscapeForJS(true))
	if err != nil {
		panic(err)
	}
	return string(data)
}

func writeJSONLine(w io.Writer, value any) error {
	_, err := io.WriteString(w, encodeJSON(value)+"\n")
	return err
}
