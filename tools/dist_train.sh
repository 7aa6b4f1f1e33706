#!/usr/bin/env bash
# Upstream's tools/dist_train.sh with the guard added: dist_train.sh CONFIG N [upstream's flags]
# It reads NNODES, NODE_RANK, MASTER_ADDR and PORT. With no GPU, mmseg 1.x ranks run on the CPU over gloo.
set -u

if [ $# -lt 2 ]; then
    echo "usage: $0 CONFIG N [upstream's flags]" >&2
    exit 2
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export MMSEG_GUARD_DIAGNOSIS_FILE=$scratch/diagnosis.txt

python -m torch.distributed.launch \
    --nnodes="${NNODES:-1}" --node_rank="${NODE_RANK:-0}" --nproc_per_node="$2" \
    --master_addr="${MASTER_ADDR:-127.0.0.1}" --master_port="${PORT:-29500}" \
    "$(dirname "$0")/train.py" "$1" --launcher pytorch "${@:3}" <&0 &
launcher=$!
trap 'kill -TERM "$launcher" 2>/dev/null; wait "$launcher"' INT TERM
wait "$launcher"
status=$?

# The launcher's summary blames whichever rank it noticed first, so the diagnosis goes after it.
if [ "$status" -ne 0 ] && [ -s "$MMSEG_GUARD_DIAGNOSIS_FILE" ]; then
    echo >&2
    cat "$MMSEG_GUARD_DIAGNOSIS_FILE" >&2
fi
exit "$status"
