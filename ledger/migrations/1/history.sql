-- From a branch's commit to the state that made or adopted it.
CREATE INDEX accepted_by_commit ON states (manifest ->> 'commit') WHERE kind = 'accepted';

-- The words of each prompt, under its state's seq. See search.go.
CREATE VIRTUAL TABLE search USING fts5 (prompt, content = '', tokenize = 'unicode61 remove_diacritics 2');
CREATE INDEX encrypted_texts ON texts (owner) WHERE form = 'age';

CREATE INDEX sessions_with_processes ON sessions (seq) WHERE coalesce(view ->> 'supervisor', view ->> 'spared') IS NOT NULL;
