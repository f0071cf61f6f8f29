package project

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"hop/internal/policy"
	"hop/ledger"
)

// EncryptRecords turns encryption on, and encrypts the texts and logs that exist.
func (p *Project) EncryptRecords(ctx context.Context) error {
	if err := p.Ledger.Keys().Enable(); err != nil {
		return err
	}
	err := p.Ledger.EncryptAll(ctx)
	for _, session := range p.ListLoggedSessions() {
		err = errors.Join(err, p.encryptLog(session))
	}
	return err
}

// EraseRecords permanently erases texts and their sessions' logs.
func (p *Project) EraseRecords(ctx context.Context, erasure ledger.Erasure) error {
	// The logs are erased first, because after a crash only the texts identify them.
	for _, session := range erasure.Sessions {
		if err := p.eraseLog(session); err != nil {
			return err
		}
	}
	if err := p.Ledger.Write(ctx, func(tx *ledger.Tx) error { return tx.EraseTexts(erasure) }); err != nil {
		return err
	}
	return p.Ledger.RemoveOldCopies(ctx, erasure)
}

// SelectExpiredRecords selects the texts and logs that are older than records.retention.
func (p *Project) SelectExpiredRecords(approvedPolicy *policy.Policy) (ledger.Erasure, error) {
	if approvedPolicy.Records.Retention == 0 {
		return ledger.Erasure{}, nil
	}
	cutoff := time.Now().Add(-approvedPolicy.Records.Retention.Duration())
	erasure, err := p.Ledger.SelectTextsBefore(cutoff)
	for _, id := range p.ListLoggedSessions() {
		if info, statErr := os.Stat(p.LogPath(id)); statErr == nil && info.ModTime().Before(cutoff) {
			if session, loadErr := p.Ledger.LoadSession(id); loadErr == nil && session.Reclaimed {
				erasure.Sessions = append(erasure.Sessions, id)
			}
		}
	}
	return erasure, err
}

// EraseExpiredRecords is EraseRecords, but does nothing if expired is empty, as it usually is.
func (p *Project) EraseExpiredRecords(ctx context.Context, expired ledger.Erasure) error {
	if expired.Count() == 0 && len(expired.Sessions) == 0 {
		return nil
	}
	return p.EraseRecords(ctx, expired)
}

// ListLoggedSessions lists the sessions that have a log.
func (p *Project) ListLoggedSessions() (sessions []ledger.SessionID) {
	entries, _ := os.ReadDir(filepath.Dir(p.LogPath(""))) // the directory is created with the first log
	for _, entry := range entries {
		if id, ok := strings.CutSuffix(entry.Name(), ".log"); ok {
			sessions = append(sessions, ledger.SessionID(id))
		}
	}
	return sessions
}

func (p *Project) eraseLog(id ledger.SessionID) error {
	session, err := p.Ledger.LoadSession(id)
	if err = errors.Join(err, os.RemoveAll(p.LogPath(id)+".1")); err != nil || session.Reclaimed {
		return errors.Join(err, os.RemoveAll(p.LogPath(id)))
	}
	return p.truncateLog(id)
}

// truncateLog keeps the file, to which a supervisor may be appending.
func (p *Project) truncateLog(session ledger.SessionID) error {
	if err := os.Truncate(p.LogPath(session), 0); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// encryptLog encrypts a log that contains plaintext, and moves all of it to the rotated file.
func (p *Project) encryptLog(session ledger.SessionID) error {
	path := p.LogPath(session)
	rotated, _ := os.ReadFile(path + ".1") // most logs have none
	current, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var encodeErr error
	log := slices.Concat(rotated, current)
	encrypted := mapLog(log, func(chunk []byte) []byte {
		record, err := p.EncodeLog(chunk)
		encodeErr = errors.Join(encodeErr, err)
		return record
	}, func(record []byte) []byte { return record })
	if encodeErr != nil || bytes.Equal(encrypted, log) {
		return encodeErr
	}
	if err := renameio.WriteFile(path+".1", encrypted, 0o600, renameio.WithTempDir(filepath.Dir(path))); err != nil {
		return err
	}
	return p.truncateLog(session)
}

// recordPrefix starts an encrypted record in a log: an age file in base64, up to
// the end of the line.
const recordPrefix = "\x1eage "

// EncodeLog returns chunk in its stored form: a record if encryption is on, otherwise unchanged.
func (p *Project) EncodeLog(chunk []byte) ([]byte, error) {
	ciphertext, err := p.Ledger.Keys().Encrypt(chunk)
	if ciphertext == nil {
		return chunk, err
	}
	return append(base64.StdEncoding.AppendEncode([]byte(recordPrefix), ciphertext), '\n'), err
}

// DecodeLog decrypts the records in lines, which must be whole lines of a log. One
// placeholder line replaces each sequence of records that cannot be decrypted.
func (p *Project) DecodeLog(lines []byte) []byte {
	wasDecrypted := true
	return mapLog(lines, func(chunk []byte) []byte { return chunk }, func(record []byte) []byte {
		ciphertext, _ := base64.StdEncoding.AppendDecode(nil, record[len(recordPrefix):]) // Decrypt rejects a record that a full disk truncated
		chunk, err := p.Ledger.Keys().Decrypt(ciphertext, math.MaxInt64)
		if err != nil && wasDecrypted {
			chunk = []byte(ledger.MissingKeyText.String() + "\n")
		}
		wasDecrypted = err == nil
		return chunk
	})
}

// mapLog converts each plaintext chunk and each encrypted record of log.
func mapLog(log []byte, convertChunk, convertRecord func([]byte) []byte) (mapped []byte) {
	for len(log) > 0 {
		convert, end := convertChunk, bytes.Index(log, []byte(recordPrefix))
		if end == 0 {
			convert, end = convertRecord, bytes.IndexByte(log, '\n')+1
		}
		if end <= 0 {
			end = len(log)
		}
		mapped, log = append(mapped, convert(log[:end])...), log[end:]
	}
	return mapped
}
