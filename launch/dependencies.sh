# shellcheck shell=bash
# Sourced by the scripts that set a machine up. A need is PACKAGE=PROOF: Debian's or Ubuntu's package, and the command,
# or the path under an install prefix, that shows it is there already, be it from a module or a conda environment.

# shellcheck disable=SC2034
run_needs=(
  'g++=c++'
  gcc=cc
  make=make
  cmake=cmake
  openmpi-bin=mpirun
  libopenmpi-dev=mpicxx
  'libboost-program-options-dev=lib*/libboost_program_options.so'
  libdnnl-dev=include/oneapi/dnnl/dnnl.hpp
  libarchive-dev=include/archive.h
  'libhdf5-dev=include/hdf5*'
  libicu-dev=include/unicode/normalizer2.h
  libjpeg-dev=include/jpeglib.h
  libpcre2-dev=include/pcre2.h
  libpng-dev=include/png.h
  libfmt-dev=include/fmt/format.h
  nlohmann-json3-dev=include/nlohmann/json.hpp
  libxxhash-dev=include/xxhash.h
  zlib1g-dev=include/zlib.h
)
# shellcheck disable=SC2034
data_need=dataset-fashion-mnist=/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz

search_prefixes() {
  tr : '\n' <<<"/usr:/usr/local:${CMAKE_PREFIX_PATH:-}:${CONDA_PREFIX:-}:${DNNLROOT:-}"
}

is_present() {
  local proof=$1 prefix
  [[ $proof == /* ]] && { [[ -e $proof ]]; return; }
  [[ $proof == */* ]] || { command -v "$proof" >/dev/null; return; }
  while read -r prefix; do
    [[ -n $prefix ]] || continue
    # Debian keeps libraries one folder deeper, under the architecture's name.
    if compgen -G "$prefix/$proof" >/dev/null || compgen -G "$prefix/${proof/#lib\*/lib/*}" >/dev/null; then return 0; fi
  done < <(search_prefixes)
  return 1
}

# Sets as_root to the words that run a command as root, if there are any.
become_root() {
  as_root=()
  ((EUID == 0)) && return 0
  command -v sudo >/dev/null || return 1
  as_root=(sudo DEBIAN_FRONTEND=noninteractive)
  sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }
}

require_packages() {
  local need missing=()
  for need in "$@"; do
    is_present "${need#*=}" || missing+=("${need%%=*}")
  done
  ((${#missing[@]} > 0)) || return 0

  echo "Missing: ${missing[*]}" >&2
  if ! command -v apt-get >/dev/null || ! become_root; then
    echo "They cannot be installed from here. On Debian or Ubuntu, run as root:" >&2
    echo "  apt-get update && apt-get install --no-install-recommends ${missing[*]}" >&2
    echo "Or load them as modules, and name their prefixes in CMAKE_PREFIX_PATH." >&2
    exit 2
  fi
  # One broken third-party source fails the update, and need not matter to these packages.
  "${as_root[@]}" apt-get update -qq || true
  DEBIAN_FRONTEND=noninteractive "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# Fused attention needs the headers of cuDNN's frontend, which NVIDIA publishes in a wheel. They go under FOLDER, if
# there is a CUDA toolkit. A build works without them, and says what that costs.
fetch_cudnn_frontend() {
  local folder=$1/cudnn-frontend
  [[ -z ${CUDNN_FRONTEND_ROOT:-} && ! -e $folder/include/cudnn_frontend.h ]] || return 0
  command -v nvcc >/dev/null || [[ -x ${CUDAToolkit_ROOT:-${CUDA_PATH:-/usr/local/cuda}}/bin/nvcc ]] || return 0
  python3 -m pip --version &>/dev/null || (require_packages python3-pip=pip3) || true
  # Every wheel of a release has the same headers, so the one for this machine's Python is not needed.
  python3 -m pip download --quiet --retries 1 --no-deps --only-binary :all: --python-version 3.11 \
    --platform manylinux_2_28_x86_64 --dest "$folder" nvidia-cudnn-frontend==1.23.0 &&
    python3 -m zipfile --extract "$folder"/*.whl "$folder" ||
    echo "cuDNN's frontend could not be fetched. Unpack its wheel, and name that folder in CUDNN_FRONTEND_ROOT." >&2
}

# A compiler for each core, as far as there is a gibibyte of memory for it.
build_jobs() {
  local cores gibibytes
  cores=$(env -u OMP_NUM_THREADS nproc)
  gibibytes=$(awk '/^MemAvailable/ { print int($2 / 1048576) }' /proc/meminfo)
  echo $((gibibytes < 1 ? 1 : gibibytes < cores ? gibibytes : cores))
}
