// Package declaration classifies the last message of an agent's turn: it declares the work done,
// asks the user a question, or does neither.
package declaration

// Kind is the way in which a turn ended.
type Kind int

// The values of Kind.
const (
	Unfinished Kind = iota // the message has no summary line and no question
	Question               // the message has no summary line, and asks the user something
	Done                   // the message has a summary line
)

// Declaration is what a message states about the agent's work. Its text is valid UTF-8, and is
// neither redacted nor free of control characters.
type Declaration struct {
	Kind Kind
	// Summary is the subject of the last summary line, if Kind is Done.
	Summary string
	// Question is the question with its options, in at most 2,000 bytes, if Kind is Question.
	Question string
}

// Parse classifies lastMessage, which is Markdown, in time linear in its length. A summary line
// takes precedence over a question. An ambiguous message is a Question, because a one-shot run
// that ends without one lands its files.
func Parse(lastMessage string) Declaration {
	if summary := findSummary(lastMessage); summary != "" {
		return Declaration{Kind: Done, Summary: summary}
	}
	if question := findQuestion(lastMessage); question != "" {
		return Declaration{Kind: Question, Question: question}
	}
	return Declaration{}
}
