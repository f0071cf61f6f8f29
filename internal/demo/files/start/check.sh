# Fails if a module imports a name that the other module does not export.
exports() {
	while read -r keyword _ declared; do
		[ "$keyword ${declared%%(*}" = "export $2" ] && return
	done <"$1"
	return 1
}

status=0
for file in */*.js; do
	while IFS=' {}";' read -r keyword name _ module; do
		[ "$keyword" = import ] || continue
		module=${module%%\"*}
		exports "${file%/*}/$module" "$name" && continue
		echo "$file: $module does not export $name"
		status=1
	done <"$file"
done
exit $status
