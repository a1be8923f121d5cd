#!/usr/bin/env bash
# Packs the GPU check for a machine that has a GPU but no network, compiler, MPI or Boost. That machine needs a glibc as
# new as this one's, and cuBLAS, cuDNN, NVRTC and NCCL for this toolkit's major version; PyTorch's wheels will do for those.
#
# Usage: tests/gpu-bundle.sh FILE.tar.gz
# There: tar xf FILE.tar.gz && ringfuse-gpu-check/gpu-check.sh
set -euo pipefail
archive=${1:?usage: tests/gpu-bundle.sh FILE.tar.gz}
tests=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
build=$tests/../build

refuse() { echo "$*" >&2 && exit 2; }
"$tests/run.sh" --show-only >/dev/null
[[ -x $build/bin/gpu_tests ]] || refuse "The GPU check needs a CUDA toolkit with cuBLAS, cuDNN and NCCL."
command -v orterun >/dev/null || refuse "A bundle is made from Open MPI 4, as in Debian 12 and Ubuntu 22.04 and 24.04."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
bundle=$scratch/ringfuse-gpu-check
mkdir -p "$bundle"/{bin,etc,lib/openmpi,lib/pmix,peers,python,share}

cp "$tests/gpu-check.sh" "$tests/gpu/bundle-environment.sh" "$bundle"
cp "$tests"/peers/{gpu_peer,torch_models}.py "$bundle/peers"
cp "$build"/bin/{ringfuse,ranks,core_tests,gpu_tests} "$bundle/bin"
cp -r "$build/lib/ringfuse" "$build/lib/libringfuse-c.so.1" "$bundle/lib"
cp -r "$tests/../python/ringfuse" "$tests"/python/{on_device.py,distributed_ranks} "$bundle/python"
cp -r "$tests/answers" "$bundle"

# Of Open MPI's components, those for one machine: the others would bring fabrics' libraries along.
mpi_path() { ompi_info --path "$1" --parsable | cut -d: -f3; }
cp -L "$(command -v orterun)" "$bundle/bin/mpirun"
cp -rL "$(mpi_path pkgdatadir)" "$bundle/share/openmpi"
find "$(mpi_path pkglibdir)" -name 'mca_*.so' -regextype egrep \
  ! -regex '.*(ofi|ucx|uct|openib|psm|usnic|slurm|_io_|_fs_|_fbtl_|_fcoll_|_sharedfp_|_osc_|_mtl_|_spml_|_scoll_|_sshmem_).*' \
  -exec cp -Lt "$bundle/lib/openmpi" {} +

libraries_of() { ldd "$@" | awk '$2 == "=>" && $3 ~ /^\// { print $3 }' | sort -u; }
pmix=$(libraries_of "$bundle"/lib/openmpi/mca_pmix_*.so | grep /libpmix || true)
[[ -z $pmix ]] || find "$(dirname "$(readlink -f "$pmix")")" -path '*/pmix/*' -name '*mca_*.so' -exec cp -Lt "$bundle/lib/pmix" {} +

mapfile -t programs < <(find "$bundle/bin" "$bundle/lib/openmpi" "$bundle/lib/pmix" -type f)
libraries_of "${programs[@]}" | grep -Ev '/lib(c|m|dl|rt|pthread|resolv|util)\.so' | xargs cp -Lt "$bundle/lib"

tar -C "$scratch" -czf "$archive" ringfuse-gpu-check
mebibytes=$(($(stat -c %s "$archive") / 1048576 + 1))
((mebibytes < 50)) || refuse "$archive has $mebibytes MiB, over the limit of 50. Build for fewer GPU architectures."
echo "$archive: $mebibytes MiB"
