// Package usererr defines user-facing errors. Each has a stable code, a message that says what
// failed and what was left unchanged, and a hint that names the next step.
package usererr

import (
	"errors"
	"fmt"
)

// Code classifies an Error. Codes appear in JSON output and are stable.
type Code string

// The codes that Hop reports.
const (
	Failed        Code = "error"          // no more specific code applies
	Usage         Code = "usage"          // the command line is invalid
	Conflict      Code = "conflict"       // a merge conflicts, or another attempt has the claim
	CheckFailed   Code = "check_failed"   // a required check did not pass
	RootBlocked   Code = "root_blocked"   // the user's checkout cannot be updated
	NeedsApproval Code = "needs_approval" // the action needs the user's approval
	NotFound      Code = "not_found"      // an id, path or program does not exist
	Ambiguous     Code = "ambiguous"      // an id abbreviation has several matches
	Invalid       Code = "invalid"        // a file or payload is malformed
	Unsupported   Code = "unsupported"    // the repository, Git or system lacks a required feature
	OverLimit     Code = "over_limit"     // an input exceeds a documented limit
	Damaged       Code = "damaged"        // Hop's stored data is corrupt
)

// ExitCode returns the exit status of a command that fails with c.
func (c Code) ExitCode() int {
	switch c {
	case Usage:
		return 2
	case Conflict:
		return 3
	case CheckFailed:
		return 4
	case RootBlocked:
		return 5
	case NeedsApproval:
		return 6
	default:
		return 1
	}
}

// Error is a user-facing error.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	Hint    string `json:"hint"`
	cause   error
}

// New returns an Error whose message is formatted by fmt.Errorf, so format may contain %w.
func New(code Code, format string, args ...any) *Error {
	err := fmt.Errorf(format, args...)
	return &Error{Code: code, Message: err.Error(), cause: err}
}

// WithHint returns a copy of e with the formatted hint.
func (e *Error) WithHint(format string, args ...any) *Error {
	hinted := *e
	hinted.Hint = fmt.Sprintf(format, args...)
	return &hinted
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.cause }

// From converts err to an Error that has err's full message, and the code and hint of the outermost
// Error in its chain. If there is none, the code is Failed.
func From(err error) *Error {
	userErr := &Error{Code: Failed, Message: err.Error(), cause: err}
	if inner, ok := errors.AsType[*Error](err); ok {
		userErr.Code, userErr.Hint = inner.Code, inner.Hint
	}
	return userErr
}

// Is reports whether err is not nil and From(err) has code.
func Is(err error, code Code) bool {
	return err != nil && From(err).Code == code
}

// Describe formats err as "message (hint)", or as the message if it has no hint.
func Describe(err error) string {
	userErr := From(err)
	if userErr.Hint == "" {
		return userErr.Message
	}
	return userErr.Message + " (" + userErr.Hint + ")"
}
