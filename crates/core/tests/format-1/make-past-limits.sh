#!/usr/bin/env bash
# How `past-limits` was made, by a release that let single rows past the limits on keys. Like the
# database beside it, it is never made again.
set -euo pipefail
copy=$(realpath "$1")
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT
export STRATA_DB=db STRATA_AUTHOR=editor
strata init
strata table create notes --column title:text --column pages:integer --key title
strata table create trees --column kind:text
strata row insert trees kind=oak
strata version create survey
strata row insert trees kind=ash --version survey
strata row insert trees fid=9223372036854775807 kind=yew
strata row insert notes "title=$(printf 'k%.0s' {1..9000})" pages=1 --version survey
strata backup "$copy"
