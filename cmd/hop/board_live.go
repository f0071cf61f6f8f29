package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"hop/internal/control"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/internal/view"
	"hop/ledger"
)

// runLiveBoard shows the board full-screen until the user quits.
func (a *app) runLiveBoard() error {
	p, err := a.loadProject(project.Create) // the user may open the board before starting the first agent
	executables, executablesErr := findExecutables()
	if err = cmp.Or(err, executablesErr); err != nil {
		return err
	}
	model := boardModel{printer: a.printer, app: a, hopPath: executables.Hop}
	program := tea.NewProgram(model, tea.WithInput(a.stdin), tea.WithOutput(a.stdout), tea.WithEnvironment(a.env), tea.WithFPS(20))
	ctx, cancel := context.WithCancel(a.ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	watcher.Go(func() {
		control.WatchBoard(ctx, p, func(board view.Board, err error) {
			program.Send(board)
			program.Send(boardErrorMsg{err})
		})
	})
	if _, err := program.Run(); !errors.Is(err, tea.ErrInterrupted) {
		return err
	}
	return nil
}

// boardErrorMsg has the error of the last read or command, or nil if that succeeded.
type boardErrorMsg struct{ err error }

// boardAction is a key that runs a hop command on the selected attempt.
type boardAction struct {
	key, command      string
	needsConfirmation bool
	isAvailable       bool
}

// boardModel is the live board's state.
type boardModel struct {
	boardRenderer
	app      *app
	hopPath  string
	height   int
	err      error
	selected view.BoardAttempt // not an index, so that the selection survives reordering
	pending  *boardCommand     // the command that awaits confirmation
}

func (m boardModel) Init() tea.Cmd { return nil }

func (m boardModel) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
	case view.Board:
		m.Board = msg
		m.moveSelection(0)
	case boardErrorMsg:
		m.err = msg.err
	case tea.KeyPressMsg:
		return m.handleKey(msg.String())
	}
	return m, nil
}

func (m boardModel) findSelectedIndex() int {
	return slices.IndexFunc(m.Attempts, func(a view.BoardAttempt) bool { return a.ID == m.selected.ID })
}

func (m *boardModel) moveSelection(offset int) {
	index := max(m.findSelectedIndex(), 0)
	if m.selected = (view.BoardAttempt{}); len(m.Attempts) > 0 {
		m.selected = m.Attempts[min(max(index+offset, 0), len(m.Attempts)-1)]
	}
}

func (m boardModel) handleKey(key string) (tea.Model, tea.Cmd) {
	if command := m.pending; command != nil && key != "ctrl+c" {
		if m.pending = nil; key == "y" {
			return m, command.newExecCmd()
		}
		return m, nil
	}
	switch key {
	case "q", "esc", "ctrl+c":
		return m, tea.Quit
	case "ctrl+z":
		return m, tea.Suspend
	case "up", "k":
		m.moveSelection(-1)
	case "down", "j":
		m.moveSelection(1)
	case "enter":
		key = "d"
	}
	for _, action := range m.listActions() {
		if command := (boardCommand{m.app, m.hopPath, action.command, m.selected.ID}); action.key == key && action.needsConfirmation {
			m.pending = &command
		} else if action.key == key {
			return m, command.newExecCmd()
		}
	}
	return m, nil
}

// listActions returns the actions that are available for the selected attempt.
func (m boardModel) listActions() []boardAction {
	a := m.selected
	return slices.DeleteFunc([]boardAction{
		{"d", "diff", false, len(a.Files) > 0 || !isLive(a)},
		{"a", "attach", false, a.IsAttachable},
		{"l", "land", true, a.Status != ledger.StatusLanded && a.Status != ledger.StatusUnchanged},
		{"c", "cancel", true, a.IsSupervised || isLive(a)},
		{"u", "undo", true, a.Status == ledger.StatusLanded},
	}, func(action boardAction) bool { return a.ID == "" || !action.isAvailable })
}

// boardCommand is a hop command that uses the terminal while the board is suspended.
type boardCommand struct {
	*app
	hopPath, name string
	attempt       ledger.AttemptID
}

func (c boardCommand) newExecCmd() tea.Cmd {
	return tea.Exec(c, func(err error) tea.Msg { return boardErrorMsg{err} })
}

// Run runs the command, and keeps its output on the screen until the user presses Enter.
func (c boardCommand) Run() error {
	// The terminal's signals are for the child process.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGQUIT)
	defer signal.Stop(signals)
	cmd := exec.Command(c.hopPath, c.name, string(c.attempt))
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = c.env, c.stdin, c.stdout, c.stderr
	if err := cmd.Run(); cmd.ProcessState == nil || err == nil && c.name == "attach" {
		return err
	}
	c.printLine("%s", faint.apply("Press Enter to return to the board."))
	_, err := bufio.NewReader(c.stdin).ReadString('\n')
	return err
}

func (boardCommand) SetStdin(io.Reader)  {}
func (boardCommand) SetStdout(io.Writer) {}
func (boardCommand) SetStderr(io.Writer) {}

func (m boardModel) View() tea.View {
	var lines []string
	if bodyHeight := m.height - 2; bodyHeight > 0 && !m.At.IsZero() {
		lines = make([]string, bodyHeight+1)
		copy(lines, m.clipLines(m.renderBody(bodyHeight), bodyHeight))
	}
	lines = mapSlice(append(lines, m.renderFooter()), func(line string) string { return ansi.Truncate(line, m.width, "…") })
	return tea.View{Content: strings.Join(lines, "\n"), AltScreen: true}
}

// renderBody divides height among the table, the collisions and the details.
func (m boardModel) renderBody(height int) []string {
	if m.selected.ID == "" {
		return append(m.renderSummary(), "", `Start one with hop run --agent claude "…", or with hop exec claude in another terminal.`)
	}
	table := m.renderAttempts(m.selected.ID)
	if rowCount := max(height/2, 2); len(table) > rowCount+1 {
		first := min(max(m.findSelectedIndex()-rowCount/2, 0), len(table)-rowCount)
		table = slices.Concat(table[:1], table[1+first:first+rowCount], []string{m.renderHiddenCount(len(table) - rowCount)})
	}
	header := joinSections(m.renderSummary(), table)
	height -= len(header) + 1
	if m.width >= largeWidth {
		column := m.width * 2 / 5
		details, collisions := m.withWidth(column-3).renderDetails(m.selected), m.withWidth(m.width-column).renderCollisions(m.selected.ID)
		return joinSections(header, joinHorizontally(m.clipLines(details, height), m.clipLines(collisions, height), column))
	}
	collisions, details := m.renderCollisions(m.selected.ID), m.renderDetails(m.selected)
	if maxHeight := max(height/2, height-len(details)-1); len(collisions) > maxHeight {
		collisions = m.clipLines(m.withWidth(0).renderCollisions(m.selected.ID), maxHeight) // unwrapped, one line each
	}
	return joinSections(header, collisions, m.clipLines(details, height-len(collisions)-min(len(collisions), 1)))
}

func (r boardRenderer) withWidth(width int) boardRenderer {
	r.width = width
	return r
}

func (m boardModel) clipLines(lines []string, height int) []string {
	switch {
	case len(lines) <= height:
		return lines
	case height < 2:
		return nil
	}
	return append(lines[:height-1], m.renderHiddenCount(len(lines)-height+1))
}

func (m boardModel) renderHiddenCount(count int) string {
	return m.colorize(faint, "  … "+formatCount(count, "more line"))
}

// joinHorizontally puts left and right side by side, with right starting at column.
func joinHorizontally(left, right []string, column int) []string {
	lines := make([]string, max(len(left), len(right)))
	copy(lines, left)
	for i, line := range right {
		lines[i] = fitToWidth(lines[i], column-1) + " " + line
	}
	return lines
}

func (m boardModel) renderFooter() string {
	switch {
	case m.pending != nil:
		return m.colorize(yellow, fmt.Sprintf("Run hop %s %s? y/n", m.pending.name, m.pending.attempt.Short()))
	case m.err != nil:
		return m.renderInline(red.apply(usererr.Describe(m.err)))
	}
	actions := slices.Concat([]boardAction{{key: "↑↓", command: "select"}}, m.listActions(), []boardAction{{key: "q", command: "quit"}})
	return strings.Join(mapSlice(actions, func(a boardAction) string { return m.colorize(bold, a.key) + " " + m.colorize(faint, a.command) }), "   ")
}
