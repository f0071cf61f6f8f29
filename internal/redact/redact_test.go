package redact

import (
	"encoding/json/v2"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
)

// generateAlphanumeric returns a deterministic alphanumeric string of the given length.
func generateAlphanumeric(length int) string {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	r := rand.New(rand.NewPCG(uint64(length), 7))
	b := make([]byte, length)
	for i := range b {
		b[i] = alphabet[r.IntN(len(alphabet))]
	}
	return string(b)
}

var (
	githubKey        = "ghp_" + generateAlphanumeric(36)
	awsKey           = "AKIA" + strings.Repeat("Q7", 8)
	privateKeyHeader = "-----BEGIN RSA " + "PRIVATE KEY-----"
	privateKeyFooter = "-----END RSA PRIVATE KEY-----"
)

func generateKeyBody(lines int, separator string) string {
	return strings.Repeat(generateAlphanumeric(30)+"+/"+generateAlphanumeric(32)+separator, lines) + generateAlphanumeric(10) + "=="
}

// secretCases maps a text to its redacted form, with ‹kind› for a marker.
var secretCases = map[string]string{
	"use " + githubKey + ", please":                                 "use ‹github-pat›, please",
	"ghp_" + strings.Repeat("a", 36):                                "‹github-pat›",
	githubKey + "longer_than-expected end":                          "‹github-pat› end",
	githubKey + " # gitleaks:allow":                                 "‹github-pat› # gitleaks:allow",
	"TOKEN=" + githubKey:                                            "TOKEN=‹github-pat›",
	`"a\n` + awsKey + `" id%3D` + awsKey:                            `"a\n‹aws-access-token›" id%3D‹aws-access-token›`,
	awsKey + githubKey:                                              "‹aws-access-token›‹github-pat›",
	"sk-ant-oat01-" + generateAlphanumeric(40):                      "‹anthropic-api-key›",
	"postgres://app:pw1@db:5432/app":                                "postgres://app:‹password›@db:5432/app",
	"postgres://app:p/s#1@s@db/app":                                 "postgres://app:‹password›@db/app",
	"https://" + generateAlphanumeric(32) + "@example.com":          "https://‹token›@example.com",
	"root:hunter2@tcp(db)/app":                                      "root:‹password›@tcp(db)/app",
	"client_secret=abc123&scope=all":                                "client_secret=‹secret›&scope=all",
	"dbPassword: swordfish\r\nport: 1":                              "dbPassword: ‹password›\r\nport: 1",
	"DB_PASSWORD=mysecretpassword make":                             "DB_PASSWORD=‹password› make",
	`password = "correct horse battery"`:                            `password = "‹password›"`,
	`secret: 'open sesame now'`:                                     `secret: '‹secret›'`,
	`{"password":"a\"b c","n":1}`:                                   `{"password":"‹password›","n":1}`,
	`{"password": "unclosed`:                                        `{"password": "‹password›`,
	`"{\"password\":\"a b\"}"`:                                      `"{\"password\":\"‹password›\"}"`,
	"PASSWORD=пароль-2024":                                          "PASSWORD=‹password›",
	"token=x?password=hunter":                                       "token=x?password=‹password›",
	"password: >-\n  hunter22\nnext: 1":                             "password: >-\n  ‹password›\nnext: 1",
	"- name: DB_PASSWORD\n  value: hunter\n":                        "- name: DB_PASSWORD\n  value: ‹password›\n",
	"Authorization: Bearer abc123def":                               "Authorization: Bearer ‹token›",
	"Authorization: Bearer abcdefghijklmnopqrstuvwxyz":              "Authorization: Bearer ‹token›",
	"Authorization: Basic dXNlcjpwYXNz":                             "Authorization: Basic ‹token›",
	"Cookie: theme=dark; sid=" + generateAlphanumeric(20) + "; a=1": "Cookie: theme=dark; sid=‹cookie›; a=1",
	"deploy --password swordfish --yes":                             "deploy --password ‹password› --yes",
	"mysql -uroot -phunter app":                                     "mysql -uroot -p‹password› app",
	"curl -s \\\n  --user app:hunter \\\n  example.com":             "curl -s \\\n  --user app:‹password› \\\n  example.com",
	"sshpass -p hunter ssh -p 2222 host":                            "sshpass -p ‹password› ssh -p 2222 host",
	"the password is hunter2.":                                      "the password is ‹password›.",
	"**Password:** ab|cd next":                                      "**Password:** ‹password› next",
	"my password is swordfish":                                      "my password is ‹password›",

	githubKey[:9] + "\x1b[1;31m" + githubKey[9:] + "\x1b[0m":                             "‹github-pat›\x1b[0m",
	githubKey[:30] + `\u001b[0m` + githubKey[30:]:                                        "‹github-pat›",
	githubKey[:2] + "\u200b" + githubKey[2:]:                                             "‹github-pat›",
	strings.Join(strings.Split("é "+githubKey, ""), "\x00"):                              "é\x00 \x00‹github-pat›",
	"id\x1b[1m" + awsKey:                                                                 "id\x1b[1m‹aws-access-token›",
	"\x1b[36mDB_PASSWORD\x1b[0m=\x1b[32mhunter\x1b[0m\n":                                 "\x1b[36mDB_PASSWORD\x1b[0m=\x1b[32m‹password›\x1b[0m\n",
	"a\n" + privateKeyHeader + "\n" + generateKeyBody(3, "\n") + "\n" + privateKeyFooter: "a\n‹private-key›",
	privateKeyHeader + `\n` + generateKeyBody(3, `\n`) + `\n` + privateKeyFooter + `\n"`: `‹private-key›\n"`,
	privateKeyHeader + "\r\n" + generateKeyBody(3, "\r\n") + "\r\n" + privateKeyFooter:   "‹private-key›",
	privateKeyHeader + generateKeyBody(3, "") + privateKeyFooter + " ok":                 "‹private-key› ok",
	privateKeyHeader + "\n" + generateKeyBody(3, "\n") + "\nWhy does it fail?":           "‹private-key›\nWhy does it fail?",
	privateKeyHeader + "\nMIIEow\n" + privateKeyFooter:                                   "‹private-key›",
	privateKeyHeader + "\nweb | " + generateKeyBody(3, "\nweb | ") + "\n":                "‹private-key›\n",
	"Private-Lines: 4\n" + generateKeyBody(3, "\n") + "\n":                               "‹private-key›\n",

	privateKeyHeader + "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A\n\n" + generateKeyBody(3, "\n") + "\n" + privateKeyFooter: "‹private-key›",
}

var markerReplacer = strings.NewReplacer("‹", markerPrefix, "›", "]")

var nonSecretCases = []string{
	"",
	"AbstractSingletonProxyFactoryBeanWithAccessTokenAndPasswordResetHandler",
	"revert 3f786850e387550fdab836ed7e6dc881de23001b, the sourcegraph token commit",
	"id 123e4567-e89b-12d3-a456-426614174000, state P_01JGXW8Q2M3N4P5R6S7T8V9WXY",
	"see src/auth/password_reset.ts:42 and [[Token Rotation]] and /etc/passwd",
	"token_count=42 max_tokens: 4096 token=42 password_min_length = 12",
	`if password == "" || token != '' {`,
	`API_KEY=$API_KEY PASSWORD="${DB_PASSWORD}" --token "$(cat token)" SECRET=%SECRET%`,
	"api_key: <your-api-key>\npassword: <your password>\ntoken: ${{ secrets.TOKEN }}",
	"postgres://app:$PASSWORD@db/app postgres://user:<password>@db https://example.com:8080/a@b",
	"git@github.com:a/b.git ssh://git@example.com:22/a.git http://[::1]:80/@me",
	"Add password reset emails. The password is wrong, and the token is expired.",
	"the password is hashed with bcrypt; change password hashing to argon2id",
	"Authorization: Bearer $TOKEN, or Bearer authentication, or Bearer <token>",
	"password: string;\npassword = request.form[\"password\"]\nPassword: password,\n",
	"login(user=user, password=password)\ntoken := lexer.Next()\nconst secret = process.env.SECRET;",
	`fmt.Printf("password: %s\n", p); print("Password: " + p + "!")`,
	`{"password": "Enter your password", "apiKey": "OPENAI_API_KEY", "key": "user_id"}`,
	"PASSWORD=\nTOKEN=xxxxxxxx\nSECRET=********\nAPI_KEY=your_api_key_here\nPWD=/home/me",
	"--- PASS: TestLogin2FA (0.01s)",
	"pass the --password flag, or --password-stdin, or --token TOKEN",
	"mysql -u root -p app; mkdir -p a/b; docker run --name mongo -p 27017:27017 mongo",
	`<a accesskey="n">, ATTR_PASSWORD = 0x115, sk-learn-compatible-estimators`,
	`strings.HasPrefix(s, "` + privateKeyHeader + `") && strings.HasSuffix(s, "` + privateKeyFooter + `")`,
	"-----BEGIN CERTIFICATE-----\n" + generateKeyBody(3, "\n") + "\n-----END CERTIFICATE-----",
	"bytes \xff\xfe\x00, \x1b[1mcolour\x1b[0m, 日本語 and CRLF\r\n",
}

func TestSecretsBecomeTypedMarkers(t *testing.T) {
	t.Parallel()
	for text, expected := range secretCases {
		actual := String(text)
		if expected = markerReplacer.Replace(expected); actual.String() != expected {
			t.Errorf("String(%q)\n  actual %q\nexpected %q", text, actual, expected)
		}
		if redactedTwice := String(actual.String()); redactedTwice != actual {
			t.Errorf("redacting %q again returned %q, expected no change", actual, redactedTwice)
		}
	}
}

func TestTextWithoutSecretsIsUnchanged(t *testing.T) {
	t.Parallel()
	for _, text := range nonSecretCases {
		if actual := String(text).String(); actual != text {
			t.Errorf("String(%q) = %q, expected no change", text, actual)
		}
	}
}

func TestOnlyKeyFormatMatchesHaveHighConfidence(t *testing.T) {
	t.Parallel()
	for text, expected := range map[string]bool{
		"key = '" + githubKey + "'":                                                  true,
		"password = '" + githubKey + "'":                                             true,
		privateKeyHeader + "\n" + generateKeyBody(1, "\n"):                           true,
		privateKeyHeader + "\nMIIEow\n" + privateKeyFooter:                           false,
		"password = 'hunter2'":                                                       false,
		"AKIA" + "IOSFODNN7EXAMPLE":                                                  false,
		"ghp_" + strings.Repeat("x", 36):                                             false,
		"eyJ" + generateAlphanumeric(20) + ".eyJ" + generateAlphanumeric(20) + ".ab": false,
	} {
		if actual := FindSecrets(text); len(actual) != 1 || actual[0].HighConfidence != expected {
			t.Errorf("FindSecrets(%q) = %+v, expected one finding with HighConfidence %t", text, actual, expected)
		}
	}
}

func TestConcatenatedKeysAreOneFinding(t *testing.T) {
	t.Parallel()
	text := "a " + strings.Repeat("AIza"+generateAlphanumeric(34)+"-", 100) + " b"
	if actual := String(text).String(); actual != "a [REDACTED:gcp-api-key] b" {
		t.Errorf("actual %.200q, expected one marker", actual)
	}
}

func TestMarkersAreCountedInStoredText(t *testing.T) {
	t.Parallel()
	text := String("PASSWORD=one1 PASSWORD=two2 " + githubKey + " [REDACTED: no]")
	expected := map[string]int{"password": 2, "github-pat": 1}
	if actual := WrapStored(text.String()).CountMarkers(); !maps.Equal(actual, expected) {
		t.Errorf("CountMarkers() = %v, expected %v", actual, expected)
	}
}

func TestJSONIsAPlainStringAndDecodingRedacts(t *testing.T) {
	t.Parallel()
	var decoded struct{ Set, Unset Text }
	if err := json.Unmarshal([]byte(`{"Set":"PASSWORD=hunter2"}`), &decoded); err != nil {
		t.Fatal(err)
	}
	actual, err := json.Marshal(decoded)
	if expected := `{"Set":"PASSWORD=[REDACTED:password]","Unset":""}`; err != nil || string(actual) != expected || !decoded.Unset.IsZero() {
		t.Errorf("Marshal = %s, %v, expected %s", actual, err, expected)
	}
}

func TestCommandQuotesAndRedactsWholeArguments(t *testing.T) {
	t.Parallel()
	for expected, argv := range map[string][]string{
		`git commit -m 'fix it' '' '$HOME' "it's"`:       {"git", "commit", "-m", "fix it", "", "$HOME", "it's"},
		`db --password ‹password› -v`:                    {"db", "--password", "swordfish", "-v"},
		`db --password '‹password›'`:                     {"db", "--password", "two words"},
		`db --password="‹password›" x`:                   {"db", `--password=it's "so" $ecret`, "x"},
		`db --token='‹token›'`:                           {"db", "--token=" + generateAlphanumeric(20) + "~"},
		`db --password '‹password›' -q`:                  {"db", "--password", `ends in\`, "-q"},
		`env DB_PASSWORD='‹password›' make`:              {"env", "DB_PASSWORD=two words", "make"},
		`/usr/bin/mysql -p'‹password›' app`:              {"/usr/bin/mysql", "-ptwo words", "app"},
		`sh -c 'PASSWORD=‹password› make test'`:          {"sh", "-c", "PASSWORD=hunter make test"},
		`sh -c "db --password '‹password›' && echo \$?"`: {"sh", "-c", "db --password 'a b' && echo $?"},
	} {
		if actual := Command(argv).String(); actual != markerReplacer.Replace(expected) {
			t.Errorf("Command(%q)\n  actual %s\nexpected %s", argv, actual, expected)
		}
	}
}

func TestSanitizeTextRemovesControlSequences(t *testing.T) {
	t.Parallel()
	for text, expected := range map[string]string{
		"a\tb\nünï 日本語 👩‍💻":                     "a\tb\nünï 日本語 👩‍💻",
		"\x1b[2J\x1b[1;31mred\x1b[0m":           "red",
		"a\x1b]0;title\ab\x1b]52;c;eA==\x1b\\c": "abc",
		"a\rb\bc\ad\x7fe\u009bf\u0085g":         "abcdefg",
		"a\u202eb\u2066c\u200fd":                "abcd",
		"caf\xe9 \x9b2J \x90ok":                 "caf\ufffd \ufffd2J \ufffdok",
		"cut\x1b":                               "cut",
	} {
		if actual := SanitizeText(text); actual != expected {
			t.Errorf("SanitizeText(%q) = %q, expected %q", text, actual, expected)
		}
	}
}

func TestSanitizeLineTruncatesToWidth(t *testing.T) {
	t.Parallel()
	for _, testCase := range []struct {
		text     string
		width    int
		expected string
	}{
		{" one\r\n\ttwo\x1b[0m ", 7, "one two"},
		{"one two three", 7, "one tw…"},
		{"日本語日本語", 6, "日本…"},
		{"one\ntwo", 0, "one two"},
	} {
		if actual := SanitizeLine(testCase.text, testCase.width); actual != testCase.expected {
			t.Errorf("SanitizeLine(%q, %d) = %q, expected %q", testCase.text, testCase.width, actual, testCase.expected)
		}
	}
}

func FuzzString(f *testing.F) {
	for text := range secretCases {
		f.Add(text)
	}
	for _, text := range nonSecretCases {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		end := 0
		for _, finding := range FindSecrets(text) {
			if finding.Start < end || finding.End <= finding.Start || finding.End > len(text) {
				t.Fatalf("%+v is out of order or out of range", finding)
			}
			end = finding.End
		}
		if redactedOnce := String(text); String(redactedOnce.String()) != redactedOnce {
			t.Fatalf("redacting %q again changes it", redactedOnce)
		}
		if actual := String(text + " " + githubKey + " " + text).String(); strings.Contains(actual, " "+githubKey+" ") {
			t.Fatalf("the surrounding text prevented redaction of a key: %q", actual)
		}
		if actual := redactInChunks(t, text+" "+githubKey+" "+text, 7); strings.Contains(actual, " "+githubKey+" ") {
			t.Fatalf("the writer did not redact a key: %q", actual)
		}
		if sanitized := SanitizeText(text); SanitizeText(sanitized) != sanitized || strings.ContainsAny(sanitized, "\x1b\r\u009b\u202e") {
			t.Fatalf("SanitizeText returned %q, expected idempotence and no control characters", sanitized)
		}
	})
}
