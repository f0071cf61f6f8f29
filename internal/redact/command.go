package redact

import "strings"

// passwordProgram takes a password after a flag that has other meanings in other programs.
type passwordProgram struct {
	name         string // matched as a prefix: mysql also matches mysqldump
	flag         string
	attachedOnly bool // -pSECRET only: a separate word is not the password
}

var passwordPrograms = [...]passwordProgram{
	{"mysql", "-p", true},
	{"mariadb", "-p", true},
	{"curl", "-u", false},
	{"sshpass", "-p", false},
	{"login", "-p", false}, // docker login, az login, oc login
	{"mongo", "-p", false},
	{"redis-cli", "-a", false},
	{"sqlcmd", "-P", false},
	{"ldap", "-w", false},
	{"zip", "-P", false},
	{"unzip", "-P", false},
}

// scanCommand scans the command line whose program name starts at i.
func (sc *scanner) scanCommand(i int) {
	s := sc.text
	if i < sc.commandEnd || !isWordStart(s, i) {
		return
	}
	var current *passwordProgram
	for {
		end := skipClass(s, i, wordByte)
		word := s[i:end]
		switch {
		case word == "|" || word == "&&" || word == "||" || word == "run":
			current = nil // the -p of "docker run --name mongo -p 27017:27017" is a port
		case byteAt(word, 0) != '-':
			if p := findProgram(word); p != nil && !hasSuffixFold(s[:i], "name ") {
				current = p
			}
		case current != nil && (strings.HasPrefix(word, current.flag) || current.name == "curl" && word == "--user"):
			sc.scanPasswordFlag(current, i, end)
			if current.name == "sshpass" {
				current = nil // the remaining flags belong to ssh
			}
		}
		if i = skipClass(s, end, blank|quote); strings.HasSuffix(word, `\`) && isOneOfAt(s, i, "\r\n") {
			i += strings.IndexByte(s[i:min(i+2, len(s))], '\n') + 1
		}
		if sc.commandEnd = end; i == end {
			return
		}
	}
}

func findProgram(word string) *passwordProgram {
	word = word[strings.LastIndexByte(word, '/')+1:]
	for i := range passwordPrograms {
		if byteAt(word, 0) == passwordPrograms[i].name[0] && strings.HasPrefix(word, passwordPrograms[i].name) {
			return &passwordPrograms[i]
		}
	}
	return nil
}

// scanPasswordFlag checks the value of p.flag, which is in the word s[start:end].
func (sc *scanner) scanPasswordFlag(p *passwordProgram, start, end int) {
	s := sc.text
	valueStart := start + len(p.flag)
	if s[start+1] == '-' {
		valueStart = end
	}
	if !p.attachedOnly {
		valueStart = skipClass(s, valueStart, blank)
	}
	value := readCandidate(s, valueStart)
	if p.name == "curl" {
		user, password, _ := strings.Cut(value.text, ":")
		value = newCandidate(s, value.end-len(password), value.end, value.quoted)
		if password == "" && isRandom(user) {
			value = newCandidate(s, value.start-len(user)-strings.Count(s[valueStart:value.end], ":"), value.end, value.quoted)
		}
	}
	isPort := value.classes&^symbol == digit && (p.name == "mongo" || value.classes&symbol != 0)
	if !isPort && (value.quoted || byteAt(value.text, 0) != '-' && !isCommonWord(value.text)) {
		sc.addPassword(value)
	}
}

// scanPipedSecret matches "echo SECRET | program", where program reads a secret from stdin.
func (sc *scanner) scanPipedSecret(i int) {
	s := sc.text
	i = skipClass(s, skipClass(s, i, letter), blank)
	value := readCandidate(s, skipPrefix(s, i, "-n "))
	pipe := skipClass(s, value.end, quote|blank)
	if byteAt(s, pipe) != '|' {
		return
	}
	consumer, _, _ := strings.Cut(s[pipe+1:min(len(s), pipe+200)], "\n")
	consumer, _, _ = strings.Cut(consumer, "|")
	if strings.Contains(consumer, "--password-stdin") || strings.Contains(consumer, "--with-token") || strings.Contains(consumer, "sudo -S") {
		sc.addPassword(value)
	}
}

// Command formats argv as a shell command line, and redacts it.
func Command(argv []string) Text {
	words := make([]string, len(argv))
	for i, arg := range argv {
		// A flag or variable name stays outside the quotes, so that they delimit only its value.
		prefixLength := skipClass(arg, 0, nameByte)
		switch {
		case prefixLength > 0 && byteAt(arg, prefixLength) == '=' && i > 0 && (arg[0] == '-' || !strings.HasSuffix(argv[i-1], "c")):
			prefixLength++
		case byteAt(arg, 0) == '-' && hasClassAt(arg, 1, letter):
			prefixLength = 2
		default:
			prefixLength = 0
		}
		words[i] = arg
		if prefixLength == 0 || prefixLength < len(arg) {
			words[i] = arg[:prefixLength] + quoteArgument(arg[prefixLength:])
		}
	}
	return String(strings.Join(words, " "))
}

// quoteArgument returns s as a single shell string. Concatenating several quoted strings, as is
// usual for an embedded quote, would split a secret and prevent its detection.
func quoteArgument(s string) string {
	switch {
	case s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return r > '~' || byteClasses[r]&nameByte == 0 && !strings.ContainsRune("/:@%+=,", r)
	}):
		return s
	case !strings.Contains(s, "'"):
		return "'" + s + "'"
	default:
		return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace(s) + `"`
	}
}
