#!/bin/sh
# Three lanes in real worktrees, from the first claim to retirement. No harness is needed: this script types
# what each agent would. Everything happens in a new temporary folder, which goes at the end.
set -eu

script=$(cd "$(dirname "$0")/../.." && pwd)/skills/agent-chorus/scripts/agent_chorus.py
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset AGENT2AGENT_ROOT AGENT2AGENT_LANE
export AGENT2AGENT_HOME="$scratch/store" GIT_CONFIG_GLOBAL=/dev/null
export GIT_AUTHOR_NAME=example GIT_AUTHOR_EMAIL=example@example.invalid
export GIT_COMMITTER_NAME=example GIT_COMMITTER_EMAIL=example@example.invalid

# `as WHO ARGUMENTS...` runs a team command in WHO's folder. The folder is all that says who is calling.
as() {
    who=$1
    shift
    printf '\n%s$ agent-chorus team %s\n' "$who" "$*"
    (cd "$scratch/$who" && "${PYTHON:-python3}" "$script" team "$@") >"$scratch/said" 2>&1 && status=0 || status=$?
    cat "$scratch/said"
    return $status
}
refused() { as "$@" && exit 1 || [ $? -eq 2 ]; }
commit() { echo "$3" >"$scratch/$1/$2" && git -C "$scratch/$1" add "$2" && git -C "$scratch/$1" commit -qm "Write $2"; }

git init -q "$scratch/operator"
git -C "$scratch/operator" symbolic-ref HEAD refs/heads/main
commit operator cache.txt "no lock"
for lane in core api docs; do
    git -C "$scratch/operator" worktree add -q -b "lane/$lane" "$scratch/$lane"
    as $lane join $lane
done

echo; echo "## The operator sets out the work, and the gate"
as operator issue add 1 --title "Lock the cache" --path cache.txt
as operator issue add 2 --title "Expose cache statistics" --after 1
as operator verify set 'grep -q flock cache.txt'

echo; echo "## One owner an issue, one holder a path"
as core issue match "cache locking"
as core issue claim 1
as core reserve cache.txt --issue 1 --reason "adding the lock"
refused api issue claim 1
as api issue claim 2
refused api reserve '*.txt' --issue 2
as api reserve '*.txt' --issue 2 --queue

echo; echo "## core hands its issue to docs, and the reservation goes with it"
commit core cache.txt "a lock folder"
as core issue offer 1 --to docs --summary "A first lock is in." --remaining "Use flock instead"
offer=$(sed -n 's/^OFFER-ID: //p' "$scratch/said")
as docs mail wait
as docs issue accept 1 --offer-id "$offer"
git -C "$scratch/docs" merge -q lane/core
as operator status

echo; echo "## A report is a claim. The gate decides"
as docs report --state ready --summary "The cache is locked." --evidence "I read the file."
refused operator participant merge docs
commit docs cache.txt "flock"
as docs report --state ready --summary "The cache uses flock." --evidence "grep flock cache.txt: one line"
as api report review 2 --verdict pass --evidence "I ran the same grep on lane/docs."
refused docs retire
as operator participant merge docs
as api mail inbox --unread

echo; echo "## Retiring loses nothing"
echo "half an idea" >"$scratch/api/stats.txt"
as api report --state partial --summary "Sketched." --remaining "Count the hits"
for lane in core api docs; do as $lane retire; done
as operator issue list --all
