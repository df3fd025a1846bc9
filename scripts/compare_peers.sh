#!/usr/bin/env bash
# Makes the comparisons of docs/performance.md in one run: llama.cpp on the first Vulkan device, the update against
# our own matmul, and PyTorch on the CPU. It takes about 10 minutes on 2 cores.
#
# UOPSD and PYTHON name the programs, and LLAMA_BIN is the folder of llama-batched-bench if it is not on the PATH.
set -euo pipefail
uopsd=${UOPSD:-uopsd}
python=${PYTHON:-python3}
scripts=$(dirname "$0")
model=HuggingFaceTB/SmolLM2-135M-Instruct

"$python" "$scripts/compare_llama.py" --model "$model" --uopsd "$uopsd" --llama-bin "${LLAMA_BIN:-}" --new-tokens 8
"$uopsd" bench --model "$model" --device vulkan:0 --batch 1 --new-tokens 512
"$python" "$scripts/compare_torch.py" --model "$model" --uopsd "$uopsd" --device cpu --dtype float32 --batch 32 --new-tokens 128
