package redact

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

func TestKnownValuesAreRemovedFromTextAndStreams(t *testing.T) {
	suffix := strconv.Itoa(10000 + rand.IntN(10000))
	signingKey, password := "plum"+suffix+"-orchard", "fig@"+suffix
	defer AddSource(func() []string {
		return []string{"SESSION_SIGNING_KEY=" + signingKey, "DATABASE_URL=postgres://app:fig%40" + suffix + "@db/app"}
	})()
	text := "sign(" + signingKey + ")\nx" + password + " " + signingKey[:4] + "\x1b[0m" + signingKey[4:]
	const expected = "sign([REDACTED:secret])\nx[REDACTED:secret] [REDACTED:secret]"
	if actual := String(text).String(); actual != expected {
		t.Errorf("String = %q, expected %q", actual, expected)
	}
	if actual := redactInChunks(t, text, 1); actual != expected {
		t.Errorf("stream = %q, expected %q", actual, expected)
	}
}

func TestOrdinaryVariablesHaveNoSecrets(t *testing.T) {
	t.Parallel()
	variables := strings.Fields(`PWD=/home/a/project1 GIT_CONFIG_KEY_0=core.hooksPath GIT_CONFIG_KEY_1=remote.origin2.url TOKEN_FILE=abc123def456
		DATABASE_URL=postgres://postgres:postgres@db/app URL=http://localhost:3000/users/@alice123 =x EDITOR=emacsclient29`)
	for value := range strings.FieldsSeq(`true 3000 localhost changeme password123 mysecretpassword dev-secret-key development 127.0.0.1
		/run/secrets/db1 ./certs/a1 certs/tls1.pem ${OTHER_VALUE} <your-token> your_api_key_here`) {
		variables = append(variables, "DB_PASSWORD="+value)
	}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		if secrets := extractSecrets(name, value); len(secrets) > 0 {
			t.Errorf("%s has the secrets %q, expected none", variable, secrets)
		}
	}
}

func TestBareTokensAreRemovedButIDsAreNot(t *testing.T) {
	t.Parallel()
	token := strings.Repeat("q7X"+"zK2"+"mB9w", 4)
	if findings := FindSecrets("the API rejects " + token + "."); len(findings) != 1 || findings[0] != (Finding{Kind: kindToken, Start: 16, End: 56}) {
		t.Errorf("findings = %+v, expected one low-confidence token", findings)
	}
	for _, text := range []string{
		"toolu_01" + token, "call_" + token, "sha512-" + token + "==", "example.com/a v1.0.0 h1:" + token + "=", `"requestId": "` + token + `"`,
		"/tmp/" + token + "/a", "https://example.com/d/" + token, token + ".json", "data:image/png;base64," + token,
		strings.Repeat("3f9a1c7e", 5), "123e4567-e89b-42d3-a456-426614174000", "AT_01JESQ0V7K2M9X4B6N8R3T5W1Z", "refs/hop/receipts/A_01JESQ0V7K2M9X4B6N8R3T5W1Z",
		"TestParseX509CertificateWithECDSAP256", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "getElementsByTagNameNS2", "TestCompleteNoDesCmdInZshScript",
		`W/"3e7-` + token[:27] + `"`, "jwt.sign(payload, signingKey)", "variable \"region\" {\n default = \"us-east-1\"\n}",
	} {
		if actual := String(text).String(); actual != text {
			t.Errorf("String(%q) = %q, expected no change", text, actual)
		}
	}
}
