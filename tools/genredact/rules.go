package main

import (
	"encoding/base64"
	"slices"
	"strings"
)

type rule struct {
	ID    string
	Regex string
	Path  string
}

// selectRules returns the gitleaks rules that detect a key by its format alone. Those that need
// a file name or an assignment are covered by the redactor's contextual rules. Entropy
// thresholds and allowlists are ignored.
func selectRules(rules []rule) []rule {
	const assignment = `(?:=|>|:{1,3}=|\|\||:|=>|\?=|,)`
	// gitleaks requires whitespace or a quote after a key, so it misses a key followed by a comma
	// or a bracket.
	boundaryReplacer := strings.NewReplacer(
		`(?:[\x60'"\s;]|\\[nr]|$)`, `\b`,
		`(?:[\x60'"\s;]|\\[nr]|$|\b)`, `\b`,
		`(?:[^\w-]|\z)`, `\b`,
	)
	skipped := []string{
		// The redactor has its own rules for these.
		"curl-auth-header", "curl-auth-user", "private-key", "sidekiq-sensitive-url",
		// These have no literal text that distinguishes them from an id or a hash, or are public.
		"facebook-access-token", "twilio-api-key", "flutterwave-public-key", "clickhouse-cloud-api-secret-key",
		// listAdditionalRules replaces these.
		"aws-amazon-bedrock-api-key-short-lived", "azure-ad-client-secret", "jwt", "jwt-base64", "microsoft-teams-webhook",
		"sentry-org-token", "sourcegraph-access-token", "square-access-token", "vault-service-token",
	}
	var selected []rule
	for _, r := range rules {
		if r.Path == "" && !strings.Contains(r.Regex, assignment) && !slices.Contains(skipped, r.ID) && !strings.HasPrefix(r.ID, "slack-") {
			selected = append(selected, rule{ID: r.ID, Regex: boundaryReplacer.Replace(r.Regex)})
		}
	}
	return selected
}

// listAdditionalRules returns rules for vendors that gitleaks lacks, and less strict rules for
// common keys, so that a key is found even if it is truncated or its length has changed.
func listAdditionalRules() []rule {
	var rules []rule
	for _, r := range [][2]string{
		{"anthropic-api-key", `sk-ant-[\w-]{16,}`},
		{"openai-api-key", `\bsk-(?:proj|svcacct|admin)-[\w-]{16,}`},
		{"openrouter-api-key", `\bsk-or-v1-[a-f0-9]{32,}`},
		{"api-key", `\bsk-[A-Za-z0-9]{20,}`},
		{"api-key", `\bsk-(?:live|test)-[\w-]{16,}`},
		{"groq-api-key", `\bgsk_[A-Za-z0-9]{40,}`},
		{"xai-api-key", `\bxai-[A-Za-z0-9]{40,}`},
		{"replicate-api-token", `\br8_[A-Za-z0-9]{37}\b`},
		{"huggingface-access-token", `\bhf_[A-Za-z0-9]{34}\b`},
		{"langsmith-api-key", `\blsv2_(?:pt|sk)_[a-f0-9]{32}`},
		{"github-pat", `\bghp_[A-Za-z0-9]{20,}`},
		{"github-fine-grained-pat", `github_pat_[A-Za-z0-9]{20,}`},
		{"aws-access-token", `\b(?:AKIA|ASIA)[A-Z0-9]{16}\b`},
		{"aws-amazon-bedrock-api-key-short-lived", `bedrock-api-key-YmVk[A-Za-z0-9+/=]{24,}`},
		{"azure-ad-client-secret", `[\w~.]{3}[78]Q~[\w~.-]{31,34}`},
		{"google-oauth-token", `\bya29\.[\w.-]{30,}`},
		{"google-client-secret", `GOCSPX-[\w-]{24,}`},
		{"atlassian-api-token", `\bATATT3[\w=-]{100,}`},
		{"docker-token", `dckr_(?:pat|oat)_[\w-]{24,}`},
		{"new-relic-user-api-key", `\bNRAK-[A-Z0-9]{27}\b`},
		{"sentry-org-token", `sntrys_eyJ[\w+/=]{40,}`},
		{"sonar-api-token", `\bsq[apu]_[a-f0-9]{40}\b`},
		{"sourcegraph-access-token", `\bsgp_(?:[a-fA-F0-9]{16}_|local_)?[a-fA-F0-9]{40}\b`},
		{"square-access-token", `\b(?:sq0atp-|sq0csp-)[\w-]{22,}`},
		{"stripe-webhook-secret", `\bwhsec_[A-Za-z0-9+/=]{24,}`},
		{"supabase-key", `\b(?:sbp_[a-f0-9]{40}|sb_secret_[\w-]{22,})`},
		{"tailscale-key", `\btskey-[a-z]{3,7}-[\w-]{20,}`},
		{"telegram-bot-api-token", `\d{8}:AA[\w-]{33}\b`},
		{"vault-service-token", `\bhvs\.[\w-]{24,}`},
		{"slack-token", `xox[abeoprs]-\d[A-Za-z0-9-]{9,}`},
		{"slack-token", `\bxapp-\d-[A-Za-z0-9-]{20,}`},
		{"slack-webhook-url", `hooks\.slack\.com/(?:services|workflows|triggers)/[A-Za-z0-9+/]{30,}`},
		{"discord-webhook-url", `discord(?:app)?\.com/api/webhooks/\d{17,20}/[\w-]{40,}`},
		{"microsoft-teams-webhook", `webhook\.office\.com/webhookb2/[\w@/-]{100,}`},
		{"jwt", `\beyJ[A-Za-z0-9]{10,}\.eyJ[\w-]{4,}\.[\w-]*`},
	} {
		rules = append(rules, rule{ID: r[0], Regex: r[1]})
	}
	// Kubernetes and CI settings contain entire key files encoded as base64.
	for _, label := range []string{"", "RSA ", "EC ", "OPENSSH ", "ENCRYPTED "} {
		header := "-----BEGIN " + label + "PRIVATE KEY--"
		encoded := base64.StdEncoding.EncodeToString([]byte(header[:len(header)/3*3]))
		rules = append(rules, rule{ID: "private-key", Regex: encoded + `[A-Za-z0-9+/=]{40,}`})
	}
	return rules
}
