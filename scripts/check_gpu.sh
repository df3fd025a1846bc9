#!/usr/bin/env bash
# Checks and times uopsd on a real GPU, with no network: every shader variant against its plain form, the demo and
# its audit, then one step beside PyTorch. Each part has a time limit, and together they stay under 8 minutes.
#
#     scripts/check_gpu.sh [DEVICE [FOLDER]]
#
# UOPSD and PYTHON name the programs. The audit and the comparison need PyTorch, transformers and PEFT.
set -uo pipefail
device=${1:-vulkan}
out=${2:-gpu-check-$device}
uopsd=${UOPSD:-uopsd}
python=${PYTHON:-python3}
scripts=$(dirname "$0")
export HF_HUB_OFFLINE=1
mkdir "$out" || exit

failed=0
part() {
  local name=$1 limit=$2 started=$SECONDS
  shift 2
  timeout "$limit" "$@" >"$out/$name.txt" 2>&1
  local status=$?
  [ $status = 0 ] || failed=1
  echo "== $name: exit $status after $((SECONDS - started)) s (124 is the time limit)"
  grep -v '^ok \|^step ' "$out/$name.txt" | tail -n 20
}

step=(--device "$device" --batch 64 --new-tokens 1024)
part variants 110 "$uopsd" devices --check --device "$device"
part demo 45 "$uopsd" demo --device "$device" --checkpoint-every 1 --out "$out/demo"
part audit 35 "$python" "$scripts/audit_run.py" "$out/demo"
part profile 45 "$uopsd" bench --model random:Qwen3-0.6B "${step[@]}" --update-targets 1 --profile
for size in 0.6B 1.7B; do
  part "step-$size" 120 "$python" "$scripts/compare_torch.py" --uopsd "$uopsd" --model "random:Qwen3-$size" "${step[@]}"
done
exit $failed
