#!/usr/bin/env bash
# Runs every method and control on the demo with three seeds, into the folder $1, and compares them.
set -euo pipefail
uopsd=${UOPSD:-uopsd}
out=${1:?give a new folder for the runs}

for choice in method={uopsd,opsd,sft,grpo,ttrl} reference={answer,dissent,other-problem,none}; do
  for seed in 0 1 2; do
    # A run that collapses is a result too.
    "$uopsd" demo --device cpu "--$choice" --seed "$seed" --stop-on-collapse false --out "$out/${choice#*=}-$seed" >&2
  done
done
"$uopsd" compare "$out"/*
