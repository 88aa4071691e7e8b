#!/bin/sh
# Three lanes in real worktrees take a discussion's decision through issues, claims and reviews to merged work. No
# harness is needed: this script types what each agent would. All happens in a temporary folder, which goes at the end.
set -eu

project=$(cd "$(dirname "$0")/../.." && pwd)
script=$project/skills/agent-chorus/scripts/agent_chorus.py
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset AGENT2AGENT_ROOT AGENT2AGENT_LANE
export AGENT2AGENT_HOME="$scratch/store" GIT_CONFIG_GLOBAL=/dev/null
export GIT_AUTHOR_NAME=example GIT_AUTHOR_EMAIL=example@example.invalid
export GIT_COMMITTER_NAME=example GIT_COMMITTER_EMAIL=example@example.invalid

# `as WHO ARGUMENTS...` runs a command in WHO's folder. The folder is all that says who is calling.
as() {
    who=$1
    shift
    printf '\n%s$ agent-chorus %s\n' "$who" "$*"
    (cd "$scratch/$who" && "${PYTHON:-python3}" "$script" "$@") >"$scratch/said" 2>&1 && status=0 || status=$?
    cat "$scratch/said"
    return $status
}
refused() { as "$@" && exit 1 || [ $? -eq 2 ]; }
said() { sed -n "s/$1/\\1/p" "$scratch/said"; }  # what the last command printed for the pattern's one group
commit() { echo "$3" >"$scratch/$1/$2" && git -C "$scratch/$1" add "$2" && git -C "$scratch/$1" commit -qm "Write $2"; }

git init -q "$scratch/operator"
git -C "$scratch/operator" symbolic-ref HEAD refs/heads/main
commit operator cache.txt "no lock"
for lane in core api docs; do
    git -C "$scratch/operator" worktree add -q -b "lane/$lane" "$scratch/$lane"
    as $lane team join $lane
done

echo; echo "## Two agents reach a decision, and both sign it"
cat >"$scratch/decision.md" <<'END'
## Final Consensus & Recommendation
### Decision
Workers take an flock on a cache entry before they write it.
### Key Invariants & Rationale
The kernel releases an flock when the supervisor kills a worker.
### Recorded Dissent / Falsifiers
- A lock folder was proposed, and dropped because a killed worker would leave it behind.
### Recommended Next Actions
1. Lock the cache with flock.
   - Do not use a lock folder.
2. Describe the lock in the manual.
3. Count how often a worker waits.
END
as core start --subject "Locking the cache" --packet-file "$project/examples/demo/packet.md" --id 482913
as api propose --id 482913 --agent 2 --message-file "$scratch/decision.md"
as core sign --id 482913 --agent 1

echo; echo "## Its next actions become issues. The operator sets the gate, and requires reviews"
as operator team issue import --discussion 482913
lock=$(said '^#\([0-9]*\) .*"Lock.*') manual=$(said '^#\([0-9]*\) .*"Describe.*') count=$(said '^#\([0-9]*\) .*"Count.*')
as operator team verify set 'grep -q flock cache.txt'
as operator team policy require-review on

echo; echo "## An issue has one owner, and a path has one holder"
as core team issue match "cache locking"
as core team issue claim "$lock"
as core team issue show "$lock"
as core team reserve cache.txt --issue "$lock" --reason "adding the lock"
refused api team issue claim "$lock"
as api team issue claim "$count"
refused api team reserve '*.txt' --issue "$count"
as api team reserve '*.txt' --issue "$count" --queue

echo; echo "## core hands an issue to docs, and its reservation goes with it"
as core team issue claim "$manual"
as core team reserve manual.md --issue "$manual"
as core team issue offer "$manual" --to docs --summary "Not begun." --remaining "Say which lock it is"
offer=$(said '^OFFER-ID: \(.*\)')
as docs team mail wait
as docs team issue accept "$manual" --offer-id "$offer"

echo; echo "## Reports and verdicts are claims. A failed gate or a failed review stops a merge"
commit core cache.txt "a lock folder"
as core team report --state ready --summary "The cache is locked." --evidence "I read the file."
as api team report review 1 --verdict pass --evidence "It looks right."
commit docs manual.md "The cache has a lock."
as docs team report --state ready --summary "The manual has a line." --evidence "I read it."
as core team report review 2 --verdict fail --evidence "It does not say which lock."
as operator team status
refused operator team participant merge --ready
as core team mail inbox --unread

echo; echo "## Both fix their work, docs on top of core's, and the operator merges all that is ready"
commit core cache.txt "flock"
git -C "$scratch/docs" merge -q --no-edit lane/core
commit docs manual.md "The cache uses flock."
as docs team report --state ready --summary "The manual names flock." --evidence "It matches cache.txt."
as core team report review 3 --verdict pass --evidence "It matches my change."
as core team report --state ready --summary "The cache uses flock." --evidence "grep flock cache.txt: one line"
as api team report review 4 --verdict pass --evidence "I ran the same grep on that commit."
refused core team retire
as operator team participant merge --ready --preview
as operator team participant merge --ready

echo; echo "## Retiring loses nothing"
echo "half an idea" >"$scratch/api/waits.txt"
as api team report --state partial --summary "Sketched." --remaining "Count the waits"
for lane in core api docs; do as $lane team retire; done
as operator team mail inbox --limit 3
as operator team issue list --all
