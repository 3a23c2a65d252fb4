#!/bin/sh
# A custom engine in a few lines. It is a script and no model, and knows only the demo's jobs.
#
# Rove gives an engine its first prompt as its last argument, and types later ones into its terminal. The engine
# says what it is doing with `rove api engine-report`.
set -eu

commit() {
    git add --all && git commit --quiet --message "$1"
}

# Each attempt of the round does this in its own way.
fix_typo() {
    sed 's/Helo/Hello/' greet.sh >greet.new && mv greet.new greet.sh
    case $(git branch --show-current) in
    *-3) echo "Fixed the typo, and did not commit." ;;
    *-2) echo "Fixed the typo." && commit "Fix the greeting" ;;
    *)
        printf '# Changes\n\n- The greeting is spelt correctly.\n' >CHANGES.md
        commit "Fix the greeting, and start a changelog"
        echo "Fixed the typo, and wrote a changelog."
        ;;
    esac
}

# The landing queue's prompt has several lines, and the last one names the commit to merge.
mend() {
    while IFS= read -r line; do
        case $line in "Run "*) break ;; esac
    done
    git merge --quiet --no-edit "$(echo "$line" | grep -Eo '[0-9a-f]{40,}')" &&
        echo 'sh hello.sh team' >welcome.sh && commit "Call the greeter by its new name"
}

turn() {
    rove api engine-report --kind turn-start --engine script >/dev/null
    echo "Prompt: $1"
    case $1 in
    *"could not land"*) mend ;;
    *hello.sh*) git mv greet.sh hello.sh && commit "Rename the greeter" ;;
    *welcome.sh*) echo 'sh greet.sh team' >welcome.sh && commit "Welcome the team" ;;
    *) fix_typo ;;
    esac || echo "There was nothing left to do."
    rove api engine-report --kind turn-complete >/dev/null
}

[ $# -eq 0 ] || turn "$1"
while IFS= read -r prompt; do turn "$prompt"; done
