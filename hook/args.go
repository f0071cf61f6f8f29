package hook

import (
	"slices"
	"strings"

	"hop/internal/environ"
)

// cliSyntax is the part of a harness's command-line syntax that Hop must parse. Each string field
// is a space-separated list of words.
type cliSyntax struct {
	valueFlags         string // take the next argument
	optionalValueFlags string // take the next argument unless it is a flag
	listFlags          string // take every argument up to the next flag
	subcommands        string // subcommands that run a conversation
	passthrough        string // flags and subcommands that run no conversation
	headless           string // flags and subcommands that select a non-interactive run
	multiTurn          string // flags and subcommands with which such a run can take another turn
	promptFlags        string // take the first prompt as their value
	promptSubcommand   string // if set, positional arguments are a prompt only after this subcommand
	resumeSelectors    string // flags and subcommands that select the conversation
	resumeByIDFlags    string // the selectors that resume the conversation that they name
	resumeLatestFlags  string // the selectors that resume the latest conversation
	disableHooksFlags  string
	leavesWorkspace    string // flags and subcommands that run the agent outside its workspace

	headlessOnlyFlags string   // invalid in an interactive run
	latestAliases     []string // conversation ids that mean the latest conversation
}

// argument is a flag with its value, or a positional argument.
type argument struct {
	flag       string // "" for a positional argument
	value      string
	start, end int // its index range in args
}

func containsWord(words, word string) bool {
	return slices.Contains(strings.Fields(words), word)
}

// parseArgs parses the arguments that precede any "--".
func (c cliSyntax) parseArgs(args []string) []argument {
	var parsed []argument
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		arg := argument{value: args[i], start: i}
		if strings.HasPrefix(args[i], "-") && args[i] != "-" {
			var hasInlineValue bool
			arg.flag, arg.value, hasInlineValue = strings.Cut(args[i], "=")
			if shortFlag := args[i][:2]; shortFlag != "--" && len(arg.flag) > 2 && containsWord(c.valueFlags+" "+c.leavesWorkspace, shortFlag) {
				arg.flag, arg.value, hasInlineValue = shortFlag, args[i][2:], true
			}
			if !hasInlineValue {
				values := args[i+1 : i+1+c.countFlagValues(arg.flag, args[i+1:])]
				arg.value = strings.Join(values, " ")
				i += len(values)
			}
		}
		arg.end = i + 1
		parsed = append(parsed, arg)
	}
	return parsed
}

// countFlagValues returns how many leading elements of rest are values of flag.
func (c cliSyntax) countFlagValues(flag string, rest []string) int {
	nonFlagCount := slices.IndexFunc(rest, func(arg string) bool { return strings.HasPrefix(arg, "-") })
	if nonFlagCount < 0 {
		nonFlagCount = len(rest)
	}
	switch {
	case containsWord(c.valueFlags, flag):
		return min(len(rest), 1)
	case containsWord(c.optionalValueFlags, flag):
		return min(nonFlagCount, 1)
	case containsWord(c.listFlags, flag):
		return nonFlagCount
	default:
		return 0
	}
}

// cutPrompt returns the prompt in args, if any, and the remaining arguments.
func (c cliSyntax) cutPrompt(args []string) (prompt string, rest []string) {
	acceptsPositional := c.promptSubcommand == "" || c.findWord(args, c.promptSubcommand) != ""
	var words []string
	end := 0
	for _, arg := range c.parseArgs(args) {
		end = arg.end
		switch {
		case containsWord(c.promptFlags, arg.flag):
			words = append(words, arg.value)
		case arg.flag != "" || !acceptsPositional:
			rest = append(rest, args[arg.start:end]...)
		case len(words) == 0 && containsWord(c.subcommands, arg.value),
			len(words) == 0 && c.expectsConversationID(rest):
			rest = append(rest, arg.value)
		default:
			words = append(words, arg.value)
		}
	}
	if end < len(args) {
		words = append(words, args[end+1:]...)
	}
	return strings.Join(words, " "), rest
}

// expectsConversationID reports whether args ends with a subcommand that takes a conversation id.
func (c cliSyntax) expectsConversationID(args []string) bool {
	return len(args) > 0 && containsWord(c.resumeSelectors, args[len(args)-1]) && containsWord(c.subcommands, args[len(args)-1])
}

// removeResumeArgs removes the conversation selection from args, which must contain no prompt.
func (c cliSyntax) removeResumeArgs(args []string) []string {
	args = c.removeFlags(args, c.resumeSelectors)
	for _, arg := range slices.Backward(c.parseArgs(args)) {
		if arg.flag == "" && (c.expectsConversationID(args[:arg.start]) || c.expectsConversationID(args[:arg.end])) {
			args = slices.Delete(args, arg.start, arg.end)
		}
	}
	return args
}

// findWord returns the first flag or subcommand in args that is one of words, or "".
func (c cliSyntax) findWord(args []string, words string) string {
	isFirstPositional := true
	for _, arg := range c.parseArgs(args) {
		word := arg.flag
		if word == "" && isFirstPositional {
			word, isFirstPositional = arg.value, false
		}
		if containsWord(words, word) {
			return word
		}
	}
	return ""
}

// getFlagValues returns the values that args gives to any of flags, in order.
func (c cliSyntax) getFlagValues(args []string, flags string) (values []string) {
	for _, arg := range c.parseArgs(args) {
		if containsWord(flags, arg.flag) {
			values = append(values, arg.value)
		}
	}
	return values
}

// removeFlags returns a copy of args without flags and their values.
func (c cliSyntax) removeFlags(args []string, flags string) []string {
	remaining := slices.Clone(args)
	for _, arg := range slices.Backward(c.parseArgs(args)) {
		if containsWord(flags, arg.flag) {
			remaining = slices.Delete(remaining, arg.start, arg.end)
		}
	}
	return remaining
}

// StripConversationArgs returns args, which starts with the program, without its prompt and
// conversation selection, to be stored for a later resume.
func (h *Harness) StripConversationArgs(args []string) []string {
	_, rest := h.cli.cutPrompt(args[1:])
	// A flag that both takes the prompt and selects a headless run is kept, with an empty value.
	if flag := h.cli.findWord(args[1:], h.cli.headless); containsWord(h.cli.promptFlags, flag) {
		rest = append(rest, flag+"=")
	}
	return append(args[:1:1], h.cli.removeResumeArgs(rest)...)
}

// IsOneShot reports whether a process with the command line args exits after one turn. args starts
// with the program, or with the interpreter that runs it.
func (h *Harness) IsOneShot(args []string) bool {
	return len(args) > 0 && h.cli.findWord(args[1:], h.cli.headless) != "" && h.cli.findWord(args[1:], h.cli.multiTurn) == "" &&
		!slices.Contains(h.cli.getFlagValues(args[1:], "--input-format"), "stream-json")
}

// ResumeRequest is the conversation that a command line resumes.
type ResumeRequest struct {
	// Conversation is its id, or "" for the latest one in the agent's working directory.
	Conversation string
	// Prompt is the command line's prompt, if it has one.
	Prompt string
}

// ParseResumeRequest reports whether args, which starts with the program, resumes a conversation.
// Forking one or opening a picker does not count.
func (h *Harness) ParseResumeRequest(args []string) (ResumeRequest, bool) {
	cli := h.cli
	prompt, rest := cli.cutPrompt(args[1:])
	hasAnyWord := func(words string) bool {
		return slices.ContainsFunc(cli.parseArgs(rest), func(arg argument) bool {
			return containsWord(words, arg.flag) || arg.flag == "" && containsWord(words, arg.value)
		})
	}
	if hasAnyWord("fork --fork --fork-session") {
		return ResumeRequest{}, false
	}
	resumesLatest := hasAnyWord(cli.resumeLatestFlags)
	for _, arg := range cli.parseArgs(rest) {
		afterSubcommand := arg.flag == "" && cli.expectsConversationID(rest[:arg.start])
		switch {
		case afterSubcommand && resumesLatest: // with --last, the first positional argument is the prompt
			prompt = arg.value
		case !afterSubcommand && !containsWord(cli.resumeByIDFlags, arg.flag):
		case slices.Contains(cli.latestAliases, arg.value):
			resumesLatest = true
		case arg.value != "":
			return ResumeRequest{Conversation: arg.value, Prompt: prompt}, true
		}
	}
	return ResumeRequest{Prompt: prompt}, resumesLatest
}

// removeHeadlessArgs removes the arguments that select a headless run or are valid only in one.
// args must contain no prompt.
func (c cliSyntax) removeHeadlessArgs(args []string) []string {
	args = c.removeFlags(args, c.headless+" "+c.headlessOnlyFlags)
	for _, arg := range c.parseArgs(args) {
		if arg.flag == "" && containsWord(c.headless, arg.value) {
			return slices.Delete(args, arg.start, arg.end)
		}
	}
	return args
}

// environment is a list of NAME=value entries. The last entry for a name is used.
type environment []string

func (e environment) get(name string) string { return environ.Get(e, name) }

func (e environment) isEnabled(name string) bool {
	return containsWord("1 true", strings.ToLower(e.get(name)))
}

func (e *environment) set(name, value string) { *e = environ.Set(*e, name, value) }
