package main

// heldOutTemplates were written after the rules, and no rule was changed for them. A template
// that leads to a rule change must move to developmentTemplates.
var heldOutTemplates = []template{
	// Env files and shells.
	{"RABBITMQ_DEFAULT_PASS=§\n", generateWeakPassword},
	{"export DATADOG_APP_KEY=§", generateOpaqueKey},
	{"$env:NUGET_API_KEY = '§'", generateOpaqueKey},
	{"ENV MINIO_ROOT_PASSWORD=§\n", generatePassword},
	{"NEXTAUTH_SECRET=\"§\"\r\n", generateOpaqueKey},
	{"NEO4J_AUTH=neo4j/§\n", generatePassword},
	{"CLICKHOUSE_URL=clickhouse://reader:§@analytics:9000/events", generatePassword},

	// Settings.
	{"[database]\nuser = grafana\npassword = §\n", generateWeakPassword},
	{"ldap:\n  bindPassword: \"§\"\n", generatePassword},
	{"spring.mail.password=§\n", generateWeakPassword},
	{`{"Jwt": {"Issuer": "shop", "SigningKey": "§"}}`, generateOpaqueKey},
	{`<add key="PaymentApiKey" value="§" />`, generateOpaqueKey},
	{"provider \"vault\" {\n  token = \"§\"\n}", generateOpaqueKey},
	{"machine git.example.com login ci password §\n", generatePassword},
	{"receivers:\n- pagerduty_configs:\n  - routing_key: §\n", generateOpaqueKey},

	// Source code and logs.
	{`conn = psycopg.connect(host="db", user="app", password="§")`, generateWeakPassword},
	{`const client = new SearchClient("shop", "§");`, generateOpaqueKey},
	{`req.Header.Set("X-Api-Key", "§")`, generateOpaqueKey},
	{`private static final String CLIENT_SECRET = "§";`, generateOpaqueKey},
	{`smtp.login("mailer@example.com", "§")`, generatePassword},
	{`config.secret_key_base = '§'`, generateOpaqueKey},
	{`level=debug msg="token refreshed" refresh_token=§ ttl=3600`, generateOpaqueKey},
	{"Error: 401 Unauthorized: invalid key §\n", generateOpaqueKey},
	{"panic: bad credential \"§\"\n\ngoroutine 1", generateVendorKey},

	// URLs and headers.
	{"git clone https://oauth2:§@git.example.com/shop.git", generatePassword},
	{"wss://stream.example.com/v2?access_token=§&format=json", generateOpaqueKey},
	{"jdbc:mariadb://db/shop?user=app&password=§", generatePassword},
	{"PRIVATE-TOKEN: §\r\n", generateOpaqueKey},
	{"Authorization: Token §", generateOpaqueKey},

	// Command lines.
	{"helm install db chart --set auth.rootPassword=§", generatePassword},
	{"kubectl create secret generic api --from-literal=api-key=§", generateOpaqueKey},
	{"docker run -e MARIADB_PASSWORD=§ mariadb", generateWeakPassword},
	{"vault login §", generateOpaqueKey},
	{"twine upload --username __token__ --password § dist/*", generateOpaqueKey},
	{"wget --http-password=§ https://example.com/a", generatePassword},

	// Prose.
	{"The staging password is §, please do not commit it", generatePassword},
	{"I rotated the API token, the new one is §", generateOpaqueKey},
	{"why does the server reject § with a 403?", generateOpaqueKey},
	{"try again with this:\n\n§\n", generateVendorKey},
	{"sign in as qa@example.com with the password \"§\"", generateWeakPassword},

	// Private keys.
	{"tls.key: |\n    -----BEGIN RSA " + "PRIVATE KEY-----\n    §\n    -----END RSA PRIVATE KEY-----\n", newKeyBodyGenerator("\n    ")},
	{"# -----BEGIN " + "PRIVATE KEY-----\n# §\n# -----END PRIVATE KEY-----", newKeyBodyGenerator("\n# ")},
}
