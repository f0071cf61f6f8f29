#!/bin/sh
# Usage: generate.sh BIN_DIR ARCHIVE
#
# Writes the upgrade test's fixture to ARCHIVE (a .tar.bz2), using the hop and hop-hook
# of a release in BIN_DIR. Tests do not run this script. It needs Linux, unshare,
# script, pgrep, jq, sqlite3, bzip2 and GNU tar.
#
# The script runs in its own namespaces, with a tmpfs at /mnt, a fixed host name and a
# fixed boot id, so the archive identifies no machine. The age key in it is generated
# for the fixture. The archive contains:
#
#   shop/, vault/   two repositories; vault has records.encrypt on
#   home/           the workspaces, approvals, port leases and keys
#   bin/claude      a fake harness that evaluates $AGENT_SCRIPT
#   fixture.json    the creation time, the project ids, and the attempts by label
#   expected.jsonl  the release's output for each read-only command, in order
set -eu

prefix=/mnt/hop

# run_phase FUNCTION calls FUNCTION in a new pid namespace. When it returns, the kernel
# kills every process that it started, which simulates a power failure.
run_phase() {
	timeout --signal=KILL 600 unshare --pid --kill-child --mount-proc env -i \
		HOME=$prefix/home PATH=$prefix/bin:/usr/bin:/bin TMPDIR=$prefix/tmp \
		GIT_CONFIG_NOSYSTEM=1 LC_ALL=C TERM=xterm-256color TZ=UTC \
		sh /mnt/generate.sh --phase "$@"
}

wait_until() {
	until eval "$1" >/dev/null 2>&1; do sleep 0.05; done
}

expect_exit_code() {
	expected_code=$1 actual_code=0
	shift
	"$@" || actual_code=$?
	[ "$actual_code" = "$expected_code" ] || { echo "$*: exit code $actual_code, expected $expected_code" >&2 && exit 1; }
}

save_label() {
	jq -n --arg name "$1" --arg id "$2" '{($name): $id}' >>/mnt/labels.jsonl
}

# start_attempt LABEL ARGS... runs `hop --json ARGS`, saves the new attempt under LABEL,
# and sets $attempt, $task, $state and $workspace.
start_attempt() {
	label=$1
	shift
	output=$(hop --json "$@")
	eval "$(printf %s "$output" | jq -r '@sh "attempt=\(.attempt) task=\(.task) state=\(.state) workspace=\(.workspace)"')"
	save_label "$label" "$attempt"
}

# start_agent LABEL PROMPT SCRIPT runs the fake harness in the background. LABEL is also
# its conversation id.
start_agent() {
	export CONVERSATION="$1" AGENT_SCRIPT="send-hook-event start; send-hook-event prompt '$2'; $3"
	start_attempt "$1" run --agent claude "$2"
}

wait_for_status() {
	wait_until "hop board --json | jq -e '.attempts[] | select(.id == \"$attempt\" and .status == \"$1\")'"
}

# wait_for_agent EXIT_CODE waits for the outcome of $attempt and for its supervisor to exit.
wait_for_agent() {
	expect_exit_code "$1" hop wait "$attempt"
	wait_until '! pgrep -x hop'
}

commit_file() {
	echo "$2" >"$1"
	git add "$1"
	git commit -qm "$3" "$1"
}

create_repository() {
	git init -q --template= "$prefix/$1"
	cd "$prefix/$1"
	cat >check.sh <<-'EOF'
		echo "checked $(ls | wc -l | tr -d ' ') files"
		while test -e "$HOME/pause-checks" && test -e checking.txt && test ! -e queued.txt; do sleep 0.1; done
		test ! -e broken.txt
	EOF
	# workspace.idle is long so that the date of a test run reclaims no open workspace.
	cat >hop.toml <<-'EOF'
		[[check]]
		name = "unit"
		run = "sh check.sh"

		[workspace]
		idle = "36500d"

		[snapshot]
		max_file_size = "10kB"

		[components]
		auth = ["auth.go"]
	EOF
}

create_finished_attempts() {
	create_repository shop
	printf 'package shop\n\nfunc Login() bool {\n\treturn true\n}\n' >auth.go
	for name in greeting notes prices title; do echo base >$name.txt; done
	git add . && git commit -qm Start
	hop trust

	hop fact add --type purpose --expires 2200-01-01 'A shop for <b>crème brûlée</b> & 日本茶.'
	superseded_fact=$(hop fact add --json --at greeting.txt 'The greeting is in English.' | jq -r .fact.id)
	hop fact supersede "$superseded_fact" 'The greeting is one line.'
	invalidated_fact=$(hop fact add --json --type issue 'Logins never fail.' | jq -r .fact.id)
	hop fact invalidate "$invalidated_fact" 'They can now.'

	start_agent landed 'Add a cart for <b>crème brûlée</b> & 日本茶' '
		send-hook-event shell "echo cart > cart.txt"
		send-hook-event prompt "Connect with password=example-Pa55word-1"
		send-hook-event delegate "Review the cart"
		FIELDS="\"agent_id\":\"reviewer\"" send-hook-event shell "echo reviewed >> cart.txt"
		send-hook-event prompt "<task-notification>done</task-notification>"
		hop fact add --type invariant --at cart.txt:1 --confidence 0.8 "A cart is never empty."
		send-hook-event stop "Summary: Add a cart"
		send-hook-event shell "echo gap > gap.txt"
		send-hook-event stop'
	wait_for_agent 0

	start_agent conflict_resolved 'Rewrite the greeting' '
		send-hook-event shell "echo agent > greeting.txt"
		(cd "$HOP_ROOT" && echo user >greeting.txt && git commit -qam "Edit the greeting")
		send-hook-event stop "Summary: Rewrite the greeting"
		send-hook-event shell "echo both > greeting.txt"
		send-hook-event stop'
	wait_for_agent 0

	start_attempt undone exec --prompt 'Add a banner' sh -c 'echo banner >banner.txt'
	start_attempt undo undo "$task"

	start_attempt landed_with_manifest begin --agent codex 'Add coupons'
	echo coupon >"$workspace/coupon.txt"
	echo '{"summary": "Half done", "commands": ["make"]}' | hop state checkpoint "$attempt" --manifest -
	echo '{"summary": "Add coupons", "description": "One for each order.", "commands": [{"command": "make test", "exit_code": 0}],
		"facts": [{"text": "Coupons do not stack.", "locations": ["coupon.txt"]}]}' | hop land "$attempt" --manifest -

	start_attempt erased run --prompt 'Find the erased-marker' -- sh -c 'echo erased-marker; echo found >found.txt'
	wait_for_agent 0
	hop forget --yes "$task"

	start_attempt unchanged exec --prompt 'Answer a question' true

	echo 'read -r line; echo "$line" >typed.txt' >/mnt/repl.sh
	{ sleep 2 && echo 'Type at the terminal' && sleep 2; } | script -qec 'hop exec sh /mnt/repl.sh' /dev/null

	start_attempt reclaimed_with_edits begin 'Add shipping'
	echo shipping >"$workspace/shipping.txt"
	hop land "$attempt"
	echo express >>"$workspace/shipping.txt"
	start_agent reclaimed_failed 'Add refunds' 'send-hook-event shell "echo draft > refund.txt"; exit 1'
	wait_for_agent 1
	hop gc

	start_attempt failed run --prompt 'Export the catalog' -- sh -c 'echo partial >export.txt; head -c 20000 /dev/zero >export.bin; exit 3'
	wait_for_agent 1

	echo uncommitted >notes.txt
	start_attempt cancelled run --with-changes --prompt 'Run forever' -- sleep 600
	hop cancel "$attempt"
	git checkout -q notes.txt

	start_attempt rejected begin 'Add ads'
	echo ads >"$workspace/ads.txt"
	hop propose "$attempt"
	hop reject "$attempt" --reason 'We show no ads'

	start_attempt race_winner begin 'Choose a logo'
	winner=$attempt
	echo circle >"$workspace/logo.txt"
	start_attempt race_loser retry "$task"
	echo square >"$workspace/logo.txt"
	hop propose "$attempt"
	hop land "$winner"

	start_agent lost 'Add wish lists' 'send-hook-event shell "echo wish > wish.txt"; touch /mnt/lost; sleep 600'
	wait_until 'test -e /mnt/lost'
}

create_encrypted_project() {
	create_repository vault
	printf '\n[records]\nencrypt = true\n' >>hop.toml
	git add . && git commit -qm Start
	hop trust

	start_attempt encrypted run --prompt 'Keep the encrypted-marker private' -- sh -c 'echo encrypted-marker output; echo one >one.txt'
	wait_for_agent 0
	start_attempt encrypted_erased exec --prompt 'Drop the erased-marker' sh -c 'echo two >two.txt'
	hop forget --yes "$task"

	# The branch moves before this accepted state reaches it, so `hop sync` must replay it.
	start_attempt displaced begin 'Add a third file'
	echo three >"$workspace/three.txt"
	hop accept "$attempt"
	commit_file user.txt user 'Add a file'
	start_attempt encrypted_open begin 'Add a fourth file'
	echo four >"$workspace/four.txt"
}

create_open_attempts() {
	cd $prefix/shop

	start_attempt pending_move begin 'Add taxes'
	echo tax >"$workspace/tax.txt"
	pending_move=$attempt

	start_attempt blocked_by_conflict begin 'Change the title'
	echo agent >"$workspace/title.txt"
	commit_file title.txt user 'Edit the title'
	commit_file prices.txt raised 'Raise the prices'
	expect_exit_code 3 hop land "$attempt"

	start_attempt landed_then_edited begin 'Add invoices'
	echo invoice >"$workspace/invoice.txt"
	hop land "$attempt"
	echo total >>"$workspace/invoice.txt"
	hop state checkpoint "$attempt"

	start_attempt blocked_by_checkout begin 'Update the notes'
	echo agent >"$workspace/notes.txt"
	echo uncommitted >notes.txt
	expect_exit_code 5 hop land "$attempt"

	start_attempt check_failed begin 'Break the build'
	echo broken >"$workspace/broken.txt"
	expect_exit_code 4 hop land "$attempt"

	start_attempt needs_review run --review --prompt 'Add search' -- sh -c 'echo search >search.txt'
	wait_for_agent 6

	start_attempt race_first begin 'Choose a font'
	echo serif >"$workspace/font.txt"
	hop propose "$attempt"
	start_attempt race_second retry "$task"
	echo sans >"$workspace/font.txt"
	hop propose "$attempt"

	start_attempt restored begin 'Add a footer'
	echo first >"$workspace/footer.txt"
	checkpoint=$(hop state checkpoint --json "$attempt" | jq -r .state)
	echo second >"$workspace/footer.txt"
	hop restore "$checkpoint"
	hop claim add --attempt "$attempt" --ttl 24h --mode read file:auth.go

	start_attempt open begin --agent codex --session open 'Add logout'
	printf '\nfunc Logout() {}\n' >>"$workspace/auth.go"
	hop claim add --attempt "$attempt" --ttl 24h component:auth symbol:Logout
	hop claim add --attempt "$attempt" --ttl 1s name:expired
	hop progress --attempt "$attempt" 'Writing the handler'
	(cd "$workspace" && hop fact add --type capability --at auth.go:Logout 'Users can log out.')
	hop check "$attempt"
	echo unrecorded >"$workspace/unrecorded.txt"

	# The processes below are still running when this phase ends.
	start_agent killed_waiting 'Explain the cart' 'send-hook-event stop "It is a list."; sleep 600'
	wait_for_status waiting
	start_agent killed_working 'Add reviews' '
		send-hook-event shell "echo review > review.txt"
		hop claim add --ttl 24h file:review.txt
		touch /mnt/killed_working; sleep 600'
	wait_until 'test -e /mnt/killed_working'
	killed_workspace=$workspace

	touch "$HOME/pause-checks"
	for status in checking queued; do
		start_attempt killed_$status begin "Be $status"
		echo $status >"$workspace/$status.txt"
		hop land "$attempt" &
		wait_for_status $status
		sleep 2 # the status changes before the check's workspace is ready
	done

	# Git deletes prices.txt and then blocks in this filter, in the middle of the move.
	echo 'prices.txt filter=pause' >/mnt/attributes
	git config --global core.attributesFile /mnt/attributes
	git config --global filter.pause.smudge 'touch /mnt/moving; sleep 600'
	hop refresh "$pending_move" &
	wait_until 'test -e /mnt/moving'
	echo unrecorded >>"$killed_workspace/review.txt"
}

write_git_config() {
	printf '[user]\nname = Test User\nemail = test@example.com\n[init]\ndefaultBranch = main\n' >$prefix/home/.gitconfig
}

# query_ledger PROJECT SQL reads a copy of the ledger, so that SQLite leaves the original as it is.
query_ledger() {
	sqlite3 "/mnt/ledgers/$1/ledger.db" "$2"
}

# record_output ARGS... appends the result of `hop --json ARGS` in $project to $output_file.
record_output() {
	exit_code=0
	output=$(cd "$prefix/$project" && hop --json "$@") || exit_code=$?
	printf %s "$output" | jq -c --arg project "$project" --argjson exit_code $exit_code \
		'{project: $project, args: $ARGS.positional, exit_code: $exit_code, output: .}' --args -- "$@" >>"$output_file"
}

record_outputs() {
	output_file=$1
	for project in shop vault; do
		for command in 'log --all' 'log cart' 'log marker' 'log --status landed' 'log --agent codex' 'log --path cart.txt' \
			'graph --all' board 'fact list' 'fact list --all' 'fact list --flagged' 'claim list' stats context ps doctor; do
			# shellcheck disable=SC2086 # a command and its arguments
			record_output $command
		done
		for path in $(git -C $prefix/$project ls-files); do
			record_output why "$path"
		done
		for id in $(query_ledger $project "SELECT DISTINCT view ->> 'task' FROM attempts ORDER BY seq"); do
			record_output show "$id"
			record_output task inspect "$id"
			record_output compare "$id"
		done
		for id in $(query_ledger $project 'SELECT id FROM attempts ORDER BY seq'); do
			for command in show diff effects context logs; do record_output $command "$id"; done
		done
		for id in $(query_ledger $project 'SELECT id FROM states ORDER BY seq'); do
			record_output show "$id"
			record_output state inspect "$id"
			record_output diff "$id"
		done
	done
}

write_archive() {
	write_git_config
	rm -r $prefix/home/pause-checks $prefix/tmp/* # a reboot empties the temporary directory
	for project in shop vault; do
		mkdir -p /mnt/ledgers/$project
		cp $prefix/$project/.git/hop/ledger.db* /mnt/ledgers/$project
		seed=$(readlink $prefix/$project/.git/hop/project)
		project_id=$(printf '%s%s' "$seed" "$(stat -c %i $prefix/$project/.git/hop)" | sha256sum | cut -c1-10)
		test -e "$prefix/home/.local/state/hop/approvals/$project_id.json"
		jq -n --arg name $project --arg id "$project_id" '{($name): $id}' >>/mnt/projects.jsonl
	done
	jq -n --arg prefix $prefix --slurpfile projects /mnt/projects.jsonl --slurpfile attempts /mnt/labels.jsonl \
		'{prefix: $prefix, created_at: (now | todate), project_ids: ($projects | add), attempts: ($attempts | add)}' >$prefix/fixture.json
	export TAR_OPTIONS='--owner=0 --group=0 --numeric-owner --sort=name'
	tar -C $prefix -cf /mnt/fixture.tar fixture.json bin/claude home shop tmp vault

	# The first command recovers from the crash, which creates ids, digests and times. Record
	# the outputs twice from the same files, and replace what differs with a placeholder.
	# Directories are kept between the runs, because a project's id depends on an inode number.
	run_phase record_outputs /mnt/first.jsonl
	find $prefix/home $prefix/shop $prefix/tmp $prefix/vault ! -type d -delete
	tar -C $prefix -xpf /mnt/fixture.tar
	run_phase record_outputs /mnt/second.jsonl
	jq -cn --slurpfile first /mnt/first.jsonl --slurpfile second /mnt/second.jsonl '
		def mask($other):
			if . == $other then .
			elif (type == "object" or type == "array") and keys == ($other | keys) then
				reduce keys[] as $key (.; .[$key] |= mask($other[$key]))
			elif type == "string" or type == "number" then "<variable \(type)>"
			else error("the two runs differ in structure: \(.)") end;
		$first | mask($second) | .[]' >/mnt/expected.jsonl
	tar -C /mnt -rf /mnt/fixture.tar expected.jsonl
	bzip2 -9 </mnt/fixture.tar >"$1"
}

case ${1:-} in
--phase)
	mount --bind /mnt/boot_id /proc/sys/kernel/random/boot_id
	shift
	"$@"
	;;
--in-namespace)
	hostname fixture
	mount -t tmpfs tmpfs /mnt
	mkdir -p $prefix/bin $prefix/home $prefix/tmp
	echo 00000000-0000-0000-0000-000000000000 >/mnt/boot_id
	cp "$0" /mnt/generate.sh
	cp "$2/hop" "$2/hop-hook" $prefix/bin
	install "$(dirname "$0")/../../hoptest/send-hook-event.sh" $prefix/bin/send-hook-event
	cat >$prefix/bin/claude <<-'EOF'
		#!/bin/sh -e
		[ "$1" != --version ] || exec echo '2.1.0 (Claude Code)'
		eval "$AGENT_SCRIPT"
	EOF
	chmod +x $prefix/bin/claude
	write_git_config
	run_phase create_finished_attempts
	run_phase create_encrypted_project
	run_phase create_open_attempts
	write_archive "$3"
	;;
*)
	exec unshare --map-root-user --mount --uts sh "$0" --in-namespace "${1:?BIN_DIR is required}" "${2:?ARCHIVE is required}" </dev/null
	;;
esac
