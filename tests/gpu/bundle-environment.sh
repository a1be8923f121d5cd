# shellcheck shell=bash disable=SC2154
# Sourced by gpu-check.sh in a bundle, with `here` the bundle's folder. It points Open MPI at its moved files.

export RINGFUSE_TEST_MPIRUN=$here/bin/mpirun
variables+=(
  RINGFUSE_TEST_ANSWERS="$here/answers"
  OPAL_PREFIX="$here" OPAL_LIBDIR="$here/lib" OPAL_PKGLIBDIR="$here/lib/openmpi" OPAL_SYSCONFDIR="$here/etc"
  OPAL_DATADIR="$here/share" OPAL_PKGDATADIR="$here/share/openmpi" HWLOC_PLUGINS_PATH="$here/none"
  OMPI_MCA_mca_base_component_path="$here/lib/openmpi" PMIX_MCA_mca_base_component_path="$here/lib/pmix"
  PMIX_PKGLIBDIR="$here/lib/pmix" PMIX_MCA_pcompress_base_silence_warning=1
  OMPI_MCA_plm=isolated OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_btl_vader_single_copy_mechanism=none
)

# cuBLAS, cuDNN and NCCL are too large to bring along. They are the machine's own, or those of PyTorch's wheels.
library_path=$here/lib${library_path:+:$library_path}:${CUDA_HOME:-/usr/local/cuda}/lib64
while read -r folder; do
  library_path+=:$folder
done < <("$python" -c 'import glob, sys; [print(*glob.glob(p + "/nvidia/*/lib"), sep="\n") for p in sys.path]' 2>/dev/null | grep .)
