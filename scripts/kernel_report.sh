#!/usr/bin/env bash
# What NVIDIA's and AMD's compilers make of every shader that a GPU may choose, with no GPU. It fails on a spill, or on
# a cooperative shader without tensor-core instructions. Only cooperative attention on AMD may spill.
#
#     scripts/kernel_report.sh [FOLDER] [PART OF A NAME]
#
# It needs Debian 12, lavapipe, and scripts/requirements.txt in the Python that PYTHON names. AMD's compiler, which is
# part of Mesa's RADV, is unpacked into FOLDER.
set -euo pipefail
cd "$(dirname "$0")/.."
radv=$(realpath -m "${1:-target/radv}")

if [ ! -e "$radv/icd.json" ]; then
  mkdir -p "$radv/lists/partial" "$radv/archives/partial"
  printf 'deb http://deb.debian.org/debian %s main\n' bookworm bookworm-backports >"$radv/sources.list"
  apt=(apt-get -qq -o "Dir::State::Lists=$radv/lists" -o "Dir::Etc::SourceList=$radv/sources.list"
    -o Dir::Etc::SourceParts=- -o "Dir::Cache=$radv" -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --reinstall --no-install-recommends -t bookworm-backports mesa-vulkan-drivers
  for package in "$radv"/archives/*.deb; do dpkg --extract "$package" "$radv"; done
  sed "s|\"[^\"]*libvulkan_radeon.so\"|\"$radv/usr/lib/x86_64-linux-gnu/libvulkan_radeon.so\"|" \
    "$radv"/usr/share/vulkan/icd.d/radeon_icd*.json >"$radv/icd.json"
fi

nvidia=$("${PYTHON:-python3}" -c 'import nvidia; print(nvidia.__path__[0])')
export PATH=$PATH:$nvidia/cuda_nvcc/bin:$nvidia/cu13/bin RADV_FORCE_FAMILY=navi31 VK_ADD_DRIVER_FILES=$radv/icd.json
export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$nvidia/cuda_nvrtc/lib:$radv/usr/lib/x86_64-linux-gnu
# A list of drivers replaces the added ones.
[ -z "${VK_ICD_FILENAMES:-}" ] || export VK_ICD_FILENAMES=$VK_ICD_FILENAMES:$radv/icd.json
cargo run --release --example kernel_report -- "${2:-}"
