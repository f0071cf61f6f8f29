package impact

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"maps"
	"slices"

	"hop/ledger"
)

// memoTopic identifies a cache slot that holds only its latest result, so that the cache size
// is proportional to the number of unfinished attempts and not to the number of checkpoints.
type memoTopic struct {
	attempt    ledger.AttemptID
	name       string
	persistent bool
}

// The values of memoTopic.persistent: whether results are also written to the ledger.
const persistent, transient = true, false

type memoEntry struct {
	key   string
	value any
	dirty bool // not yet written to the ledger
}

// memoCache caches results in memory, and shares them with other processes through the ledger.
type memoCache struct {
	ledger  ledger.Reader
	entries map[memoTopic]*memoEntry
}

// memoize returns the cached result for key. On a cache miss it calls compute with the topic's
// previous result, or with the zero value if there is none.
func (m *memoCache) memoize[T any](topic memoTopic, key string, compute func(previous T) (T, error)) (value T, err error) {
	if entry := m.findEntry(topic, key); entry != nil {
		m.entries[topic] = entry
		return entry.value.(T), nil
	}
	var encoded []byte
	if topic.persistent {
		if encoded, err = m.ledger.FindMemo(key); err != nil {
			return value, err
		}
	}
	if encoded != nil {
		err = json.Unmarshal(encoded, &value)
	} else if value, err = m.loadPreviousValue[T](topic); err == nil {
		value, err = compute(value)
	}
	if err == nil {
		m.entries[topic] = &memoEntry{key: key, value: value, dirty: encoded == nil && topic.persistent}
	}
	return value, err
}

func (m *memoCache) findEntry(topic memoTopic, key string) *memoEntry {
	if entry := m.entries[topic]; entry != nil && entry.key == key {
		return entry
	}
	for _, other := range m.entries {
		if other.key == key {
			return other
		}
	}
	return nil
}

func (m *memoCache) loadPreviousValue[T any](topic memoTopic) (value T, err error) {
	if entry := m.entries[topic]; entry != nil {
		return entry.value.(T), nil
	}
	if !topic.persistent {
		return value, nil
	}
	encoded, err := m.ledger.FindLastMemo(topic.attempt, topic.name)
	if encoded != nil {
		err = json.Unmarshal(encoded, &value)
	}
	return value, err
}

func (m *memoCache) retainAttempts(attempts []ledger.Attempt) {
	maps.DeleteFunc(m.entries, func(topic memoTopic, _ *memoEntry) bool {
		return !slices.ContainsFunc(attempts, func(a ledger.Attempt) bool { return a.ID == topic.attempt })
	})
}

func (m *memoCache) isDirty() bool {
	for _, entry := range m.entries {
		if entry.dirty {
			return true
		}
	}
	return false
}

// memoFormat selects the JSON encoding that all Hop versions write to the ledger.
var memoFormat = json.JoinOptions(json.Deterministic(true), json.FormatNilSliceAsNull(true), jsontext.EscapeForHTML(true), jsontext.EscapeForJS(true))

// flush writes each dirty entry once. If the transaction fails, other processes recompute it.
func (m *memoCache) flush(tx *ledger.Tx) (err error) {
	for topic, entry := range m.entries {
		if !entry.dirty {
			continue
		}
		entry.dirty = false
		// JSON cannot represent a path that is not UTF-8, so such a result stays in memory only.
		if encoded, marshalErr := json.Marshal(entry.value, memoFormat); marshalErr == nil {
			err = errors.Join(err, tx.PutMemo(topic.attempt, topic.name, entry.key, encoded))
		}
	}
	return err
}
