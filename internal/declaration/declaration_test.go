package declaration

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

// expandBackticks replaces "´" with a backtick, which a raw string cannot contain.
func expandBackticks(text string) string { return strings.ReplaceAll(text, "´", "`") }

var doneCases = []struct{ message, summary string }{
	{"Summary: Add password reset", "Add password reset"},
	{"I added the endpoint and its tests.\n\nSummary: Add password reset\n", "Add password reset"},
	{"**Summary:** Add password reset", "Add password reset"},
	{"**Summary**: Add password reset", "Add password reset"},
	{"**Summary: Add password reset**", "Add password reset"},
	{"__Summary:__ Add password reset", "Add password reset"},
	{"*Summary:* Add password reset", "Add password reset"},
	{"***Summary:*** Add password reset", "Add password reset"},
	{"Summary: **Add password reset**", "Add password reset"},
	{"**Summary:** **Add password reset**", "Add password reset"},
	{`Summary: "Add password reset"`, "Add password reset"},
	{"Summary: ´Add password reset´", "Add password reset"},
	{"- Tests: 14 pass\n- Summary: Add password reset", "Add password reset"},
	{"* **Summary:** Add password reset", "Add password reset"},
	{"3. Summary: Add password reset", "Add password reset"},
	{"## Summary: Add password reset", "Add password reset"},
	{"### **Summary:** Add password reset ###", "Add password reset"},
	{"´Summary: Add password reset´", "Add password reset"},
	{"´´Summary: Rename ´a´ to b´´", "Rename ´a´ to b"},
	{"実装しました。\n\nSummary：パスワード再設定を追加", "パスワード再設定を追加"},
	{"完成了。Summary: 添加密码重置", "添加密码重置"},
	{"C'est fait.\n\nSummary : Ajouter la réinitialisation", "Ajouter la réinitialisation"},
	{"All done.\r\n\r\nSummary: Add password reset\r\n", "Add password reset"},
	{"Done. Summary: Add password reset", "Add password reset"},
	{"All 14 tests pass! **Summary:** Add password reset", "Add password reset"},
	{"Done. ´Summary: Add password reset´", "Add password reset"},
	{"Done. Summary: Add a Summary column", "Add a Summary column"},
	{"✅ Summary: Add password reset", "Add password reset"},
	{"SUMMARY: Add password reset", "Add password reset"},
	{"summary: add password reset", "add password reset"},
	{"**Summary:**\nAdd password reset", "Add password reset"},
	{"Summary:\n\n**Add password reset**\n\nLet me know if you need anything else.", "Add password reset"},
	{"Summary: First try\n\nThe check failed, so I fixed the import.\n\nSummary: Second try", "Second try"},
	{"Summary: Rename ´getUser´ to ´loadUser´", "Rename ´getUser´ to ´loadUser´"},
	{"Summary: ´parse´ now rejects ´NaN´", "´parse´ now rejects ´NaN´"},
	{"**Summary:** Ignore ´*.log´ and build/**", "Ignore ´*.log´ and build/**"},
	{"Summary: __init__", "__init__"},
	{"Summary: [auth] Expire tokens [skip ci]", "[auth] Expire tokens [skip ci]"},
	{"Summary: <Button> forwards its ref to <button>", "<Button> forwards its ref to <button>"},
	{"Summary: fix(auth): expire tokens", "fix(auth): expire tokens"},
	{"Summary: Add password reset\n\nWould you like me to add rate limiting too?", "Add password reset"},
	{"Should the link expire? I chose one hour.\n\nSummary: Add password reset", "Add password reset"},
	{"´´´go\nfunc f() {}\n´´´\nSummary: Add f", "Add f"},
	{"´´´´md\n´´´\nSummary: inner\n´´´\n´´´´\nSummary: Document fences", "Document fences"},
	{"Summary: Add the report\n\n´´´\nSummary: 3 passed\n´´´", "Add the report"},
	{"The endpoint works.\n\n> Summary: Add password reset", "Add password reset"},
	{"## Summary\n- Added the form\n- Added tests\n\n---\nSummary: Add password reset", "Add password reset"},
	{"Summary: Accept \xff in names", "Accept \uFFFD in names"},
}

var questionCases = []string{
	"Which database should I use?",
	"I wrote a stub. Should tokens expire after an hour or a day?",
	"**Which one?**",
	"_Do you want the old endpoint removed?_",
	"Which do you prefer?\n\n1. Redis\n2. Memcached",
	"Where does the limit belong?\n- In the proxy\n- In the handler",
	"## Which database?\n\n| Option | Cost |\n|---|---|\n| SQLite | none |\n| Postgres | a server |",
	"### Keep the old API?\n- Yes, deprecate it\n- No, remove it",
	"Postgres or SQLite? I'd pick SQLite.",
	"Is the API public? If so, I'll keep the old name.",
	"What is the staging URL? I need it for the config.",
	"Is 30 seconds enough? Thanks.",
	"Why does the job skip Sundays? I can't tell whether that is intended.",
	"Why do you need the second index? The first covers that query.",
	"Is the limit 5 or 10? I used 5, and the tests pass.",
	"Two things are open:\n1. Is the token single-use?\n2. The mail template is missing.",
	"- Done: the form\n- Open: who sends the mail?\n- Next: tests",
	`Should I name it "reset?"`,
	`Should I name it "reset"?`,
	`"Which one do you want?"`,
	`My question is: "is the cache shared?"`,
	"I kept the old flag (or should it go?)",
	"Ready to delete the table? 🙂",
	"Ready to delete the table?🤔",
	"Delete all 400 rows?!",
	"Overwrite the file? (y/n)",
	"Overwrite the file? [Y/n]",
	"Should I use ´a ? b : c´?",
	"Is the right endpoint https://example.com/v2/users?",
	"Rust or C++?",
	"should i keep the cache? it seems unused",
	"Keep it? or drop it",
	"Apply this migration?\n\n´´´sql\nDROP TABLE users;\n´´´",
	"´´´go\nx := 1\n´´´\nIs that the value?\r\n",
	"The stub is in place.\n\n> Which provider do you use?",
	"The parser is finished. Want me to add tests?",
	"## Summary\n\nThe bug has two causes.\n\nWhich should I fix first?",
	"**Summary:**\nThe bug is in the lexer.\n\nShould I fix it there?",
	"Summary:\nWhich one do you want?",
	"I'll add the ´Summary:´ line when it is finished. Is UTC correct?",
	"Should I delete the fixtures, or is there anything else that uses them?",
	"| Item | Open point |\n|---|---|\n| Mail | Do you have an SMTP host? |",
	"Let me know which option you prefer.",
	"Let me know if I should proceed.",
	"Let me know if that plan works and I'll implement it.",
	"Please confirm that I may drop the column.",
	"Please confirm if the old clients are retired.",
	"Please choose one:\n- A: a cookie\n- B: a header",
	"Tell me the bucket name and I'll finish the upload.",
	"I need your approval before I run the migration.",
	"I need to know the name of the queue.",
	"Waiting for your go-ahead.",
	"Do you want me to remove the fallback.",
	"¿Quieres que use Redis o Memcached?",
	"¿Borro la tabla",
	"Dime cuál prefieres.",
	"Por favor, confirma el nombre de la tabla.",
	"Quelle base de données dois-je utiliser ?",
	"On garde l'ancien format\u202f? Merci.",
	"Dites-moi si je dois continuer.",
	"Veuillez confirmer la suppression.",
	"Soll ich die alte Tabelle löschen?",
	"Sag mir, welche Variante ich nehmen soll.",
	"Bitte bestätigen Sie den Namen.",
	"Fammi sapere quale preferisci.",
	"Me diga qual opção você prefere.",
	"Laat me weten welke optie je wilt.",
	"Какую базу данных использовать?",
	"Пожалуйста, уточните имя таблицы.",
	"Daj znać, którą opcję wybierasz.",
	"Lütfen onaylayın.",
	"Vui lòng xác nhận tên bảng.",
	"どちらのデータベースを使いますか？",
	"テーブルを削除してもよろしいですか。",
	"Redisを使いましょうか",
	"どちらにするか教えてください。",
	"你想用哪个数据库？我建议用 SQLite。",
	"用哪个数据库?我建议 SQLite。",
	"需要我删除旧表吗",
	"请确认是否删除旧表。",
	"請告訴我要用哪一個。",
	"어떤 데이터베이스를 사용할까요",
	"기존 테이블을 삭제해도 되겠습니까.",
	"어느 쪽이 좋은지 알려주세요.",
	"ต้องการให้ลบตารางเก่าไหมครับ",
	"ใช้ Redis ได้หรือไม่",
	"هل تريد حذف الجدول القديم؟",
	"کدام پایگاه داده را استفاده کنم؟",
	"أخبرني أي خيار تفضل.",
	"האם למחוק את הטבלה?",
	"कृपया बताएं कि कौन सा विकल्प चुनना है।",
	"Ποια βάση δεδομένων να χρησιμοποιήσω;",
	"Να χρησιμοποιήσω το Redis\u037E",
	"Ո՞ր տարբերակն եք նախընտրում։",
	"የትኛውን ልጠቀም፧",
}

var unfinishedCases = []string{
	"",
	" \n\t\n",
	"I added a debug print to the handler.",
	"Done.",
	"## Summary\n\nThe handler leaks a connection when the query fails.",
	"## Summary\n- Added the form\n- Added tests",
	"**Summary**\nAdd password reset",
	"**Summary:**\n- Added the form\n- Added tests",
	"Summary:\n\nThe handler leaks a connection. It happens when the query fails.",
	"Summary:\nThe leak is in the handler\n\nI am still reading the pool code.",
	"Summary:",
	"Summary of findings: the cache is never cleared.",
	"Summary: I found three problems:\n1. A leak\n2. A race\n3. A typo",
	"Summary: <subject>",
	"Summary: ´<one-line commit subject>´",
	"**Summary:** [what changed]",
	"Summary: ...",
	"Summary: TBD",
	"Summary: N/A",
	"Summary: (pending)",
	"I will add the ´Summary:´ line when the tests pass.",
	"´Summary:´ lines are for finished work, and this is a stub.",
	"´Summary:´ comes after the change to ´main.go´",
	`I left out "Summary: Add reset" because the work is incomplete.`,
	"It takes a label, e.g. Summary: Add reset",
	"The stub prints ´Done. Summary: x´ for now.",
	"The test summary: 3 passed, 2 failed.",
	"Summary::new() panics on empty input.",
	"When it is finished I'll end with a line like:\n\nSummary: Add password reset",
	"´´´\nSummary: 3 passed, 2 failed\n´´´",
	"~~~yaml\nsummary: Get a user\n~~~",
	"The output was cut off:\n´´´\nSummary: 3 passed",
	"1. Run it:\n   ´´´\n   Summary: 3 passed\n   ´´´",
	"The output is\n\n    Summary: 3 passed",
	"The instructions say:\n> Summary: Add a greeting",
	"> End with a line such as\n> Summary: Add a greeting",
	"> Summary: Add a greeting\n\nThat was the previous commit.",
	"| Summary: total | 3 |",
	"I replaced the branch with ´ok ? a : b´.",
	"I replaced the branch with ok ? 1 : 0 in both files.",
	"The lookup uses ´´user?.name ?? ´anon´ ´´ now.",
	"It reads user?.name and falls back with a ?? b.",
	"The query ends with WHERE id = ?",
	"Errors now propagate with the ? operator.",
	"The method empty? returns true for nil.",
	"The pattern is ^https?://(www\\.)?",
	"I changed the group to (.*?) and the suffix to \\d+?",
	"It matches colou?r in any case.",
	"The page is at https://example.com/search?q=hop&page=2.",
	"See [Why is my build slow?](https://example.com/faq) for the cause.",
	"´´´js\n// Is this needed?\nconst x = a ? b : c;\n´´´",
	`The dialog now shows "Are you sure?"`,
	`The button's tooltip is “Please confirm your address”.`,
	"確認ダイアログに「削除しますか？」と表示します。",
	"| Test | Passing? |\n|---|---|\n| login | yes |",
	"Why did it fail? The cache was stale. I cleared it.",
	"The cause? A missing await.",
	"**What changed?**\n- The handler closes its rows\n- The pool has a limit",
	"## How is the token stored?\n\nAs a SHA-256 hash in the users table.",
	"Does this break old clients? No, the field is optional.",
	"Is the lock needed here? The map is read-only after start. I removed the lock, and the tests pass.",
	"> Can you check the slow query?\n\nThe query lacked an index. I added one.",
	"¿Por qué fallaba? La caché estaba obsoleta.",
	"为什么会失败？因为缓存过期了。",
	"Warum schlug der Test fehl? Der Cache war veraltet.",
	"I added the endpoint. Let me know if you need anything else.",
	"The rename is complete. Let me know if you'd like any changes!",
	"If you run into problems, let me know.",
	"The deploy script is fixed. Let me know how it goes.",
	"The typo is fixed. Is there anything else I can help with?",
	"The typo is fixed. Anything else?",
	"Listo. Avísame si necesitas algo más.",
	"C'est corrigé. Dites-moi si vous avez besoin d'autre chose.",
	"Erledigt. Sag Bescheid, wenn du noch etwas brauchst.",
	"Готово. Дайте знать, если нужно что-то ещё.",
	"已完成。如果还有问题，请告诉我。",
	"修正しました。何かあればお知らせください。",
	"수정했습니다. 더 필요하시면 알려주세요.",
	"캐시를 지웠어요. 오래된 값이 남아 있었으니까요.",
	"Πρόσθεσα τη συνάρτηση και τα τεστ.",
	"I renamed α to alpha; the tests pass;",
	"The logs tell me that the pool is exhausted.",
}

func TestParseFindsTheSummaryLine(t *testing.T) {
	for _, testCase := range doneCases {
		message, expected := expandBackticks(testCase.message), Declaration{Kind: Done, Summary: expandBackticks(testCase.summary)}
		if actual := Parse(message); actual != expected {
			t.Errorf("Parse(%q) = %+v, expected %+v", message, actual, expected)
		}
	}
}

func TestParseRecognizesQuestionsAndUnfinishedWork(t *testing.T) {
	for expected, messages := range map[Kind][]string{Question: questionCases, Unfinished: unfinishedCases} {
		for _, message := range messages {
			if actual := Parse(expandBackticks(message)); actual.Kind != expected {
				t.Errorf("Parse(%q) = %+v, expected kind %d", message, actual, expected)
			}
		}
	}
}

func TestQuestionTextHasTheOptionsAndNoEarlierReport(t *testing.T) {
	for _, expected := range []string{
		"Which database?",
		"I can use Redis or Memcached. Which do you prefer?",
		"Which do you prefer?\n\n1. Redis\n2. Memcached",
		"There are two options:\n\n1. Redis\n   It needs a server.\n2. A map\n\nWhich do you prefer?",
		"Open points:\n- The form is a stub.\n- Is the token single-use?\n- Who sends the mail?",
		"Is UTC correct?\n\nAnd should I keep the old column?",
	} {
		message := strings.ReplaceAll("I read the code.\n\n"+expected+"\n", "\n", "\r\n")
		if actual := Parse(message).Question; actual != expected {
			t.Errorf("actual %q, expected %q", actual, expected)
		}
	}
}

func TestLongQuestionTextIsTruncatedAroundTheQuestion(t *testing.T) {
	const question = "どれにしますか？"
	options := strings.Repeat("- 選択肢です\n", 500)
	for _, message := range []string{question + "\n" + options, options + "\n" + question, strings.Repeat("説明です。", 500) + question} {
		actual := Parse(message).Question
		if !strings.HasPrefix(actual, question) || len(actual) > maxQuestionBytes || !utf8.ValidString(actual) {
			t.Errorf("actual %q", actual)
		}
	}
}

// Quadratic work on any of these inputs would take hours.
func TestParseTakesLinearTime(t *testing.T) {
	for _, unit := range []string{"?", "a? b ", "` `` ", "\"a\" ", "“", "*", "Why is that?\n", "Summary: Add a test\n", ". Summary", "吗。", "```\n"} {
		start := time.Now()
		Parse(strings.Repeat(unit, 10<<20/len(unit)))
		if elapsed := time.Since(start); elapsed > 2*time.Minute {
			t.Errorf("10 MiB of %q took %v", unit, elapsed)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, testCase := range doneCases {
		f.Add(expandBackticks(testCase.message))
	}
	for _, message := range append(questionCases, unfinishedCases...) {
		f.Add(expandBackticks(message))
	}
	f.Fuzz(func(t *testing.T, message string) {
		actual := Parse(message)
		if (actual.Kind == Done) != (actual.Summary != "") || (actual.Kind == Question) != (actual.Question != "") ||
			!utf8.ValidString(actual.Summary) || strings.Contains(actual.Summary, "\n") ||
			!utf8.ValidString(actual.Question) || len(actual.Question) > maxQuestionBytes {
			t.Errorf("Parse(%q) = %+v", message, actual)
		}
		if !strings.Contains(message, "~~~") && !strings.Contains(message, "```") {
			if actual := Parse(message + "\n\nDone.\n\nSummary: Add a test"); actual.Summary != "Add a test" {
				t.Errorf("a summary line after %q gives %+v", message, actual)
			}
		}
	})
}
