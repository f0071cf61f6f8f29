#compdef hop
# Completion of hop for zsh. `hop complete` lists the commands, flags and ids.
_hop() {
	local -a lines
	lines=(${(f)"$(hop complete -- "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
	if [[ $lines[1] == :files* ]]; then
		compset -P '--*='
		_files
	else
		lines=(${${lines//:/\\:}/$'\t'/:})
		_describe -V hop lines
	fi
}

if [[ $funcstack[1] == _hop ]]; then
	_hop "$@"
else
	compdef _hop hop
fi
