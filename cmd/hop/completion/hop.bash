# Completion of hop for bash. `hop complete` lists the commands, flags and ids.
_hop() {
	local word _
	COMPREPLY=()
	while IFS=$'\t' read -r word _; do
		if [[ $word == :files ]]; then
			compopt -o default 2>/dev/null # bash 3 has no compopt
		else
			COMPREPLY+=("$word")
		fi
	done <<<"$(hop complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)"
	[[ ${COMPREPLY[0]} ]] || COMPREPLY=()
}

complete -F _hop hop
