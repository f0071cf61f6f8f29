package control

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net"

	"hop/internal/poll"
	"hop/internal/proc"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/supervise"
	"hop/wrap"
)

// errUnreachable means that no supervisor answered a request.
var errUnreachable = errors.New("its supervisor does not answer")

// dialSupervisor sends request and reads the response. It leaves the connection open.
func dialSupervisor(ctx context.Context, supervisor *ledger.Supervisor, request supervise.Request) (net.Conn, supervise.PromptReceipt, error) {
	if supervisor == nil {
		return nil, supervise.PromptReceipt{}, errUnreachable
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", supervisor.Socket)
	if err != nil {
		return nil, supervise.PromptReceipt{}, fmt.Errorf("%w: %w", errUnreachable, err)
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_ = supervise.WriteMessage(conn, request) // reading reports a broken connection
	receipt, err := readResponse(conn)
	if err != nil {
		conn.Close()
	}
	return conn, receipt, err
}

// readResponse reads one response and nothing after it, since a screen may follow.
func readResponse(r io.Reader) (supervise.PromptReceipt, error) {
	var response supervise.Response
	if err := json.UnmarshalDecode(jsontext.NewDecoder(oneByteReader{r}), &response); err != nil {
		return supervise.PromptReceipt{}, fmt.Errorf("%w: %w", errUnreachable, err)
	} else if response.Error != nil {
		return supervise.PromptReceipt{}, response.Error
	}
	return response.PromptReceipt, nil
}

type oneByteReader struct{ io.Reader }

func (r oneByteReader) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), 1)]) }

// callSupervisor is dialSupervisor for a request that ends with its response.
func callSupervisor(ctx context.Context, supervisor *ledger.Supervisor, request supervise.Request) (supervise.PromptReceipt, error) {
	conn, receipt, err := dialSupervisor(ctx, supervisor, request)
	if err == nil {
		conn.Close()
	}
	return receipt, err
}

// callIfSupervised sends request to attempt's supervisor. If the error is
// errUnreachable, the returned session has none.
func callIfSupervised(ctx context.Context, p *project.Project, attempt ledger.Attempt, request supervise.Request) (ledger.Session, supervise.PromptReceipt, error) {
	session, err := RequireSession(p, attempt)
	if err != nil {
		return session, supervise.PromptReceipt{}, err
	}
	receipt, err := callSupervisor(ctx, session.Supervisor, request)
	if !errors.Is(err, errUnreachable) || session.Supervisor == nil {
		return session, receipt, err
	}
	if err = waitForExit(ctx, session.Supervisor.Process); err == nil { // it is stopping
		err = Recover(ctx, p)
	}
	if err == nil {
		session, err = p.Ledger.LoadSession(session.ID)
	}
	return session, receipt, cmp.Or(err, errUnreachable)
}

func waitForExit(ctx context.Context, process proc.ID) error {
	return poll.Until(ctx, poll.Interval, func() (bool, error) { return !process.IsAlive(), nil })
}

// Attach shows a background agent on the user's terminal until they detach.
func Attach(ctx context.Context, p *project.Project, attempt ledger.Attempt, terminal wrap.Terminal) (wrap.DetachReason, error) {
	session, err := RequireSession(p, attempt)
	if err != nil {
		return "", err
	}
	conn, _, err := dialSupervisor(ctx, session.Supervisor, supervise.Request{Attach: true})
	if errors.Is(err, errUnreachable) {
		return "", usererr.New(usererr.Failed, "the agent of %s is not running", attempt.ID.Short()).
			WithHint("`hop logs %[1]s` shows what it did, and `hop resume %[1]s` starts it again", attempt.ID.Short())
	} else if err != nil {
		return "", err
	}
	return wrap.Attach(ctx, conn, terminal)
}
