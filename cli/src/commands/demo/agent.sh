#!/bin/sh
# A custom engine in a few lines. It is a script and no model: it knows one job, and does it in one of three ways.
#
# Rove gives an engine its first prompt as its last argument, and types later ones into its terminal. The engine
# says what it is doing with `rove api engine-report`.
set -eu

turn() {
    rove api engine-report --kind turn-start --engine script >/dev/null
    echo "Prompt: $1"
    sed 's/Helo/Hello/' greet.sh >greet.new && mv greet.new greet.sh
    case $(git branch --show-current) in
    *-3) echo "Fixed the typo, and did not commit." ;;
    *-2) echo "Fixed the typo." && git commit --quiet --all --message "Fix the greeting" ;;
    *)
        printf '# Changes\n\n- The greeting is spelt correctly.\n' >CHANGES.md
        git add --all && git commit --quiet --message "Fix the greeting, and start a changelog"
        echo "Fixed the typo, and wrote a changelog."
        ;;
    esac || echo "There was nothing left to fix."
    rove api engine-report --kind turn-complete >/dev/null
}

[ $# -eq 0 ] || turn "$1"
while IFS= read -r prompt; do turn "$prompt"; done
