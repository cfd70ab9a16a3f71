#!/bin/bash
# Writes the stored studies of one format, with the hmwave on PATH: ./write.sh FORMAT
# Run it once, when the format is new. Format 1 was written by release 0.1.0 (commit 5ae2b7a).
set -e
home=$(cd "$(dirname "$0")" && pwd); out=$home/$1; work=$(mktemp -d); trap 'rm -r "$work"' EXIT
mkdir "$out"; cd "$work"; cp "$home"/*.yaml "$home/model.py" .

# The scalar study has a past: an output that was removed, and a design that was given up.
sed -i 's/^outputs:/&\n  w: {}/' scalar.yaml
hmwave init scalar.yaml; hmwave run-wave scalar.h5
cp "$home/scalar.yaml" .; hmwave update scalar.h5
hmwave run-wave scalar.h5 --stop-after design --runs 2; hmwave cancel scalar.h5 --drop
hmwave init replicated.yaml; hmwave init field.yaml
for name in scalar replicated field; do
    hmwave run-wave $name.h5
    hmwave calibrate $name.h5 -n 100 > /dev/null
    hmwave forecast $name.h5 > /dev/null
    hmwave sensitivity $name.h5 > /dev/null
    hmwave export $name.h5 --messages -o "$out/$name.csv"
    cp $name.h5 "$out"
done
