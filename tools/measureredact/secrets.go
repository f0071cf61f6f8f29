package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strings"

	"hop/internal/redact"
)

const (
	samplesPerForm = 200

	digits       = "0123456789"
	capitals     = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	alphanumeric = "abcdefghijklmnopqrstuvwxyz" + capitals + digits
	hexadecimal  = digits + "abcdef"
)

// A form is a way that people paste a secret. The secret stands at the §.
type form struct {
	text   string
	secret func(maker) string
}

type maker struct{ *rand.Rand }

func (m maker) from(alphabet string, n int) string {
	b := make([]byte, n)
	for i := range b {
		b[i] = alphabet[m.IntN(len(alphabet))]
	}
	return string(b)
}

func (m maker) oneOf(choices ...string) string { return choices[m.IntN(len(choices))] }

func (m maker) word() string {
	return m.oneOf("sunshine", "dragon", "Winter", "falcon", "Orchid", "marble", "Tangerine", "walrus")
}

// password is one that a person chose, or that a password manager made.
func password(m maker) string {
	return m.oneOf(
		m.word()+m.from(digits, 1+m.IntN(4)),
		m.word()+m.from(digits, 2)+m.oneOf("!", "#", "$"),
		m.word()+m.oneOf("@", "_", "-")+m.from(digits, 4),
		m.from(alphanumeric, 12+m.IntN(12)),
		m.from(alphanumeric+"!@#$%^&*", 12+m.IntN(12)),
	)
}

func weakPassword(m maker) string { return m.oneOf(m.word(), m.from(digits, 6), password(m)) }

func passphrase(m maker) string { return m.word() + " " + m.word() + " " + m.word() }

// opaque is a key with no prefix to know it by.
func opaque(m maker) string {
	return m.oneOf(
		m.from(hexadecimal, 32),
		m.from(hexadecimal, 64),
		m.from(alphanumeric, 24+m.IntN(24)),
		m.from(alphanumeric+"+/", 43)+"=",
		m.from(alphanumeric+"-_", 43),
		m.from(hexadecimal, 8)+"-"+m.from(hexadecimal, 4)+"-4"+m.from(hexadecimal, 3)+"-a"+m.from(hexadecimal, 3)+"-"+m.from(hexadecimal, 12),
	)
}

func vendorKey(m maker) string {
	return m.oneOf(
		"ghp_"+m.from(alphanumeric, 36),
		"github_pat_"+m.from(alphanumeric, 22)+"_"+m.from(alphanumeric, 59),
		"glpat-"+m.from(alphanumeric+"-_", 20),
		"sk-ant-api03-"+m.from(alphanumeric+"-_", 93)+"AA",
		"sk-proj-"+m.from(alphanumeric+"-_", 156),
		"AKIA"+m.from(capitals+"234567", 16),
		"AIza"+m.from(alphanumeric+"-_", 35),
		"sk_live_"+m.from(alphanumeric, 24),
		"xoxb-"+m.from(digits, 12)+"-"+m.from(digits, 13)+"-"+m.from(alphanumeric, 24),
		"npm_"+m.from(alphanumeric, 36),
		"SG."+m.from(alphanumeric+"-_", 22)+"."+m.from(alphanumeric+"-_", 43),
		"eyJ"+m.from(alphanumeric, 33)+".eyJ"+m.from(alphanumeric, 80)+"."+m.from(alphanumeric+"-_", 43),
	)
}

func keyBody(separator string) func(maker) string {
	return func(m maker) string {
		var lines []string
		for range 3 + m.IntN(24) {
			lines = append(lines, m.from(alphanumeric+"+/", 64))
		}
		return strings.Join(append(lines, m.from(alphanumeric+"+/", 6+4*m.IntN(14))+"=="), separator)
	}
}

// recall counts a secret as found only if every byte of it is.
func recall(forms []form, details io.Writer) (found, total int) {
	m := maker{rand.New(rand.NewPCG(1, 2))}
	for _, f := range forms {
		before, after, _ := strings.Cut(f.text, "§")
		missed, example := 0, ""
		for range samplesPerForm {
			secret := f.secret(m)
			if !covered(redact.FindSecrets(before+secret+after), len(before), len(before)+len(secret)) {
				missed, example = missed+1, secret
			}
		}
		if missed > 0 {
			fmt.Fprintf(details, "%3d missed in %q, such as %.50q\n", missed, f.text, example)
		}
		found, total = found+samplesPerForm-missed, total+samplesPerForm
	}
	return found, total
}

func covered(findings []redact.Finding, start, end int) bool {
	for _, f := range findings {
		if f.Start <= start && end <= f.End {
			return true
		}
	}
	return false
}
