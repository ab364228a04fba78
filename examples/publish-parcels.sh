#!/bin/sh
# Makes the publication that subdivision.ipynb reads, in ./parcels: a made-up street, in which one
# parcel is reassessed and later subdivided.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

run() {
    "${STRATA:-strata}" "$@" --db "$work/db"
}

# A parcel's number and value, and its western and eastern edges in metres along the street.
parcel() {
    west=$((490000 + $3)) east=$((490000 + $4)) south=5450000 north=5450040
    echo "$1,$2,\"POLYGON (($west $south, $east $south, $east $north, $west $north, $west $south))\""
}

snapshot() {
    { echo apn,value,geometry; parcel 12-003 410000 0 20; cat; parcel 12-005 395000 80 100; } >"$work/parcels.csv"
    run import "$work/parcels.csv" --key apn --crs EPSG:26910 --moment "$1"
}

run init
parcel 12-004 900000 20 80 | snapshot 2020-01-06T09:00:00Z
parcel 12-004 1150000 20 80 | snapshot 2022-01-03T09:00:00Z
{
    parcel 12-041 480000 20 40
    parcel 12-042 455000 40 58
    parcel 12-043 510000 58 80
} | snapshot 2023-06-14T15:30:00Z
run publish parcels parcels
