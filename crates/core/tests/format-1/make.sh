#!/usr/bin/env bash
# How the database beside this file was made. It stands for every database of format 1, so it is
# never made again: a test that fails on it means that users could no longer open theirs.
set -euo pipefail
copy=$(realpath "$1")
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT
export STRATA_DB=db STRATA_AUTHOR=editor
strata init

# States 1 and 2: every type.
columns=()
for column in id:integer flag:boolean small:int16 medium:int32 large:integer single:float32 \
    double:number 'exact:decimal(20,3)' words:text bytes:binary day:date hour:time \
    local:timestamp instant:instant document:json shape:geometry; do
    columns+=(--column "$column")
done
strata table create types "${columns[@]}" --key id --crs EPSG:28992
cat >types.csv <<'END'
id,flag,small,medium,large,single,double,exact,words,bytes,day,hour,local,instant,document,shape
-1,true,-32768,2147483647,9007199254740993,0.5,0.1,-12345678901234567.891,Zürich,\x0001ff,1969-12-31,23:59:59.999999,2024-03-31T02:30:00,2024-03-31T02:30:00Z,[1.50],POINT Z (1 2 3)
2,,,,,,,,,,,,,,,
END
strata load types.csv

# State 3: enough rows for a file, with many blocks and levels of index.
for ((id = 0; id < 1900; id++)); do
    ((id)) || echo id,label,geometry
    printf '%d,meter %080d,POINT (%d %d)\n' $id $id $((id % 50)) $((id / 50))
done >meters.csv
strata import meters.csv --key id --crs EPSG:28992

# States 4 to 8: history, which compress puts into a segment of its own.
strata table create poles --column line:text --column number:int32 --column height:int32 \
    --key line,number --not-null height --range height:1..40
printf 'line,number,height\nA,1,9\nA,2,10\nB,1,11\n' >poles.csv
strata load poles.csv --submitter surveyor
strata marker create survey
strata row set poles A,1 height=12
strata row delete poles B,1
strata table alter poles --add-column material:text
strata compress

# States 9 to 11: a version with a conflict.
strata version create repairs
strata row set poles A,2 height=20 --version repairs
strata row insert poles line=C number=1 height=8 material=steel --version repairs
strata row set poles A,2 height=30
strata pin create follower --at survey

strata backup "$copy"
