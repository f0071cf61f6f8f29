# Completion of hop for fish. `hop complete` lists the commands, flags and ids.
function __hop_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l lines (hop complete -- $words[2..] "$current" 2>/dev/null)
    if string match -q -- ":files*" "$lines[1]"
        __fish_complete_path "$current"
    else
        string join -- \n $lines
    end
end

complete -c hop -f -k -a '(__hop_complete)'
