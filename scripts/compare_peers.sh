#!/usr/bin/env bash
# Makes the comparisons of docs/performance.md in one run: llama.cpp on the CPU and on the first Vulkan device, and
# PyTorch on the CPU. It takes about 10 minutes on 2 cores.
#
# UOPSD and PYTHON name the programs, and LLAMA_BIN is the folder of llama-batched-bench if it is not on the PATH.
set -euo pipefail
uopsd=${UOPSD:-uopsd}
python=${PYTHON:-python3}
scripts=$(dirname "$0")
model=HuggingFaceTB/SmolLM2-135M-Instruct

llama=("$python" "$scripts/compare_llama.py" --model "$model" --uopsd "$uopsd" --llama-bin "${LLAMA_BIN:-}")
for weights in bf16 int8; do
  "${llama[@]}" --device cpu --weights $weights --batches 1 8 64 --new-tokens 24
done
"${llama[@]}" --new-tokens 8 --cooperative off
"$python" "$scripts/compare_torch.py" --model "$model" --uopsd "$uopsd" --device cpu --dtype float32 \
  --weights int8 --batch 32 --new-tokens 128
