#!/usr/bin/env bash
# Build these stacks and run the tests on each, two at a time: tools/test.sh STACK...
# A stack that this machine cannot build is left out and named. Where CI is set, that is a failure.
set -u
cd "$(dirname "$0")/.."

logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
export logs OMP_NUM_THREADS=1
unset PYTHONDONTWRITEBYTECODE

test_on() {
    local python paths=(tests/core tests/stack)
    # The browser and the wheel need only one interpreter.
    [ "$1" = onedl ] && paths+=(tests/browser tests/install)
    python=$(cat "$logs/$1.python")
    echo "testing on $1"
    "$python" -m pytest -q -p no:cacheprovider --basetemp "$logs/$1" "${paths[@]}" >"$logs/$1.log" 2>&1
    echo $? >"$logs/$1.status"
    printf '\n==== %s ====\n%s\n' "$1" "$(cat "$logs/$1.log")"
}
export -f test_on

built=() left_out=() failed=0
for stack in "$@"; do
    tools/stack.sh "$stack" >"$logs/$stack.python"
    case $? in
        0) built+=("$stack") ;;
        3) left_out+=("$stack") ;;
        *) echo "stack $stack could not be built" >&2; exit 1 ;;
    esac
done

printf '%s\n' ${built[@]+"${built[@]}"} | grep . | xargs -P 2 -n 1 bash -c 'test_on "$0"'

echo
for stack in ${built[@]+"${built[@]}"}; do
    echo "$stack: $(tail -n 1 "$logs/$stack.log")"
    [ "$(cat "$logs/$stack.status")" = 0 ] || failed=1
done
if [ ${#left_out[@]} -gt 0 ]; then
    echo "left out, because conda, mamba and micromamba are all missing: ${left_out[*]}"
    [ -z "${CI:-}" ] && [ ${#built[@]} -gt 0 ] || failed=1
fi
exit $failed
