#!/usr/bin/env bash
# What launch/dependencies.sh finds and says. Nothing is installed here: the prefixes and apt-get are stand-ins.
set -euo pipefail
# shellcheck source=launch/dependencies.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../launch/dependencies.sh"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/include/fmt"
touch "$scratch/include/fmt/format.h"
needs=(libfmt-dev=include/fmt/format.h libdnnl-dev=include/oneapi/dnnl/dnnl.hpp bash=bash absent-package=absent-command)

search_prefixes() { echo "$scratch"; }
apt-get() { echo "apt-get $*" >>"$scratch/calls"; }

expect() {
  [[ $2 == *"$3"* ]] || { echo "$1: expected '$3' in '$2'" >&2; exit 1; }
}

become_root() { return 1; }
status=0
said=$(require_packages "${needs[@]}" 2>&1) || status=$?
expect "without root" "$said" "apt-get install --no-install-recommends libdnnl-dev absent-package"$'\n'
expect "without root" "status $status." "status 2."
[[ ! -e $scratch/calls ]]

become_root() { as_root=(); }
require_packages "${needs[0]}" "${needs[2]}"
[[ ! -e $scratch/calls ]]
require_packages "${needs[@]}"
expect "as root" "$(<"$scratch/calls")." "--no-install-recommends libdnnl-dev absent-package."
