#!/usr/bin/env bash
# Build these stacks and run their tests, two jobs at a time: tools/test.sh [--all] STACK...
# Each stack runs the tests that are for it. With --all the slow ones run too, and each mmseg stack runs all that need mmseg.
# A stack that this machine cannot build is left out and named. Where CI is set, that is a failure.
# MMSEG_GUARD_TEST_LOGS names a folder that keeps each job's log.
set -u
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
logs=${MMSEG_GUARD_TEST_LOGS:-$scratch}
logs=$(mkdir -p "$logs" && cd "$logs" && pwd) || exit 1
cd "$(dirname "$0")/.."

options=--quick
[ "${1:-}" != --all ] || { options=--all-mmseg; shift; }
export scratch logs OMP_NUM_THREADS=1
unset PYTHONDONTWRITEBYTECODE

build() {
    tools/stack.sh "$1" >"$scratch/$1.python"
    echo $? >"$scratch/$1.status"
}

run_job() {
    local stack=$1 name=$2
    shift 2
    "$(cat "$scratch/$stack.python")" -m pytest -q -p no:cacheprovider --durations 10 --basetemp "$scratch/$name.tmp" \
        --stack "$stack" "$@" >"$logs/$name.log" 2>&1 || touch "$scratch/failed"
    rm -rf "$scratch/$name.tmp"
    printf '\n==== %s ====\n%s\n' "$name" "$(cat "$logs/$name.log")"
}
export -f build run_job

printf '%s\n' "$@" | xargs -P 2 -L 1 bash -c 'build "$1"' build
built=() left_out=()
for stack in "$@"; do
    case $(cat "$scratch/$stack.status") in
        0) built+=("$stack") ;;
        3) left_out+=("$stack") ;;
        *) echo "stack $stack could not be built" >&2; exit 1 ;;
    esac
done

# onedl needs only pip, so it stands in for the stacks that need conda, as far as it can.
stands_in=
for stack in ${left_out[@]+"${left_out[@]}"}; do
    [ "$stack" = mmseg0 ] || stands_in+=" --stack $stack"
done

# One line per job: the stack, the job's name, and pytest's options. Name the slowest stack first:
# its two halves run side by side, and the short jobs at the end keep both cores busy.
for stack in ${built[@]+"${built[@]}"}; do
    case $stack in
        bare*) echo "$stack $stack ${options/--all-mmseg/}" ;;
        mmseg011) echo "$stack $stack $options" ;;
        *) for part in 1 2; do echo "$stack $stack.$part --part $part/2 $options$stands_in"; done ;;
    esac
done | sed 's/ *$//' >"$scratch/jobs"

if [ -s "$scratch/jobs" ]; then
    echo "running $(wc -l <"$scratch/jobs") test jobs; each prints when it ends"
    xargs -P 2 -L 1 bash -c 'run_job "$@"' job <"$scratch/jobs" || touch "$scratch/failed"
fi

echo
while read -r _ name _; do
    echo "$name: $(tail -n 1 "$logs/$name.log")"
done <"$scratch/jobs"
if [ ${#left_out[@]} -gt 0 ]; then
    echo "left out, because conda, mamba and micromamba are all missing: ${left_out[*]}"
    [ -z "${CI:-}" ] && [ -s "$scratch/jobs" ] || exit 1
fi
[ ! -e "$scratch/failed" ]
