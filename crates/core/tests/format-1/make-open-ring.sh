#!/usr/bin/env bash
# How `open-ring` was made, by a release that stored malformed geometry. Like the database beside
# it, it is never made again.
set -euo pipefail
copy=$(realpath "$1")
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT
export STRATA_DB=db STRATA_AUTHOR=editor
strata init
strata table create lots --column id:integer --column owner:text --column geom:geometry --key id
strata row insert lots id=7 owner=Ada 'geom=POLYGON ((0 0, 1 0, 1 1, 0 1))'
strata backup "$copy"
