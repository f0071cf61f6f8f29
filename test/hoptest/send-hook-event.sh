#!/bin/sh
# send-hook-event EVENT [TEXT] sends a Claude Code hook event through hop-hook, and
# prints the reply. TEXT must need no escaping in JSON. $CONVERSATION is the
# session id, and $FIELDS adds fields to the payload.
case $1 in
start) fields='"SessionStart","source":"'${2:-startup}'"' ;;
prompt) fields='"UserPromptSubmit","prompt":"'$2'"' ;;
before) fields='"PreToolUse","tool_name":"Bash","tool_input":{"command":"'$2'"},"tool_use_id":"'${CALL:-$$}'"' ;;
after) fields='"PostToolUse","tool_name":"Bash","tool_input":{"command":"'$2'"},"tool_use_id":"'${CALL:-$$}'"' ;;
write) fields='"PreToolUse","tool_name":"Write","tool_input":{"file_path":"'$2'"},"tool_use_id":"'$$'"' ;;
delegate) fields='"PreToolUse","tool_name":"Agent","tool_input":{"prompt":"'$2'"},"tool_use_id":"'${CALL:-$$}'"' ;;
ask) fields='"PermissionRequest","tool_name":"Bash","tool_input":{"command":"'$2'"}' ;;
stop) fields='"Stop","last_assistant_message":"'$2'"' ;;
finish) fields='"Stop","last_assistant_message":"Summary: '${2:-Do the work}'"' ;;
shell)
	export CALL=$$
	send-hook-event before "$2" && sh -c "$2"
	exec send-hook-event after "$2"
	;;
*) fields='"'$1'"' ;;
esac
exec hop-hook claude <<PAYLOAD
{"session_id":"${CONVERSATION:-main}","cwd":"$PWD","hook_event_name":$fields${FIELDS:+,$FIELDS}}
PAYLOAD
