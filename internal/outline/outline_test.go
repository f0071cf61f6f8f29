package outline

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

var samples = map[Language]struct{ source, expected string }{
	Go: {`package p

import (
	"fmt"
)

const (
	Low = iota
	High
)

var text = ` + "`\nfunc InString() {\n`" + `

// func InComment() {
type Server[T any] struct {
	Addr, Host string
	fmt.Stringer
}

type Store interface {
	Get(key string) (value []byte, err error)
}

func (s *Server[T]) Serve(
	a, b int,
	rest ...string,
) error {
	inner := func() { _ = '}' }
	return nil
}
`, "High Low Server Server.Addr Server.Serve(int,int,...string?)error Store Store.Get(string)[]byte,error text"},

	JavaScript: {`import { a } from "./a"
const fs = require("fs")
const pattern = /[/{'"]/g
export const add = async (a: number, b = 2): Promise<number> => a + b
export default function render({ title }: Props, cb?: (x: Map<string, number>) => void) {
  return <p>It's {` + "`${title + `}`}`" + `}</p>
}
export class Cart<T>
  extends Base {
  private items: T[] = []
  constructor(owner: string) {
    if (owner) { super() }
  }
  async total(tax: number) {
    return 0
  }
}
export interface Props {
  title?: string
}
Cart.prototype.clear = function (all) {}
`, "Cart Cart.clear() Cart.constructor(string) Cart.items Cart.total(number) Props Props.title add(number,?) pattern render(,(x:Map<string,number>)→void?)"},

	Python: {`LIMIT: int = 3

def fetch(url: str, *args, retries=3,
          **kwargs) -> bytes:
    """
def in_docstring(): it's text
    """
    def inner(): pass

class Client(Base):
    timeout = 5

    @property
    async def send(self, body):  # def in_comment():
        local = 1
`, "Client Client.send(self,body) Client.timeout LIMIT fetch(url,retries?)"},

	Rust: {`use std::fmt;

pub enum Token {
    Word(String),
    End,
}

impl<'a, T: Into<String>> Parser<'a, T>
where
    T: Clone,
{
    pub fn next(&mut self, quote: char) -> Option<Token> {
        let (open, raw) = ('{', r#"fn in_string() {" "#);
        None
    }
}

impl fmt::Display for Token {
    fn fmt(&self) {}
}

mod tests {
    fn helper() {}
}
`, "Parser.next(&mutself,char)->Option<Token> Token Token.End Token.Word Token.fmt(&self) helper()"},

	Java: {`package p;

@Entity
public class Account
    implements Serializable
{
    private static final int LIMIT = max(1, 2);

    public Account(final String owner) {
        if (owner == null) { throw new Error("}"); }
    }

    @Override
    public Map<String, Integer> totals(List<String> names, int year)
        throws IOException {
        return null;
    }

    void totals() {}

    enum Kind {
        SAVINGS,
    }
}
`, "Account Account.Account(String) Account.LIMIT Account.totals(List<String>,int)Map<String,Integer>()void Kind Kind.SAVINGS"},
}

func TestDeclarationsAreFoundInEachLanguage(t *testing.T) {
	for language, sample := range samples {
		symbols := Parse(language, sample.source).Symbols
		var actual []string
		for _, name := range slices.Sorted(maps.Keys(symbols)) {
			for _, signature := range symbols[name].Signatures {
				name += fmt.Sprint(signature)
			}
			actual = append(actual, name)
		}
		if actual := strings.Join(actual, " "); actual != sample.expected {
			t.Errorf("%s:\n  actual %s\nexpected %s", language, actual, sample.expected)
		}
	}
}

// A file that an agent is editing can be truncated anywhere and contain any bytes.
func FuzzParsePreservesLengthAndLineCount(f *testing.F) {
	for _, sample := range samples {
		for end := 0; end < len(sample.source); end += 7 {
			f.Add(sample.source[:end])
		}
	}
	f.Fuzz(func(t *testing.T, source string) {
		for language := range samples {
			if actual := strings.Join(Parse(language, source).CodeLines, "\n"); len(actual) != len(source) || strings.Count(actual, "\n") != strings.Count(source, "\n") {
				t.Errorf("%s: %q became %q", language, source, actual)
			}
		}
	})
}
