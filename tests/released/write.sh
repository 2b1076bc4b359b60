#!/bin/sh
# Writes the store that test_stores.py opens, with a released `shardflow` on the PATH: sh write.sh 0.1.0
# A store records where it was written, so this happens in a folder that names no one's machine.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
mkdir /tmp/released
trap 'rm -rf /tmp/released' EXIT
cd /tmp/released
export SHARDFLOW_STORE=store SHARDFLOW_NODE=laptop
cp "$here/manifest.yaml" .
mkdir sales

printf 'day,units\n2026-01-01,1\n2026-01-01,2\n' >sales/north.csv
shardflow run manifest.yaml
printf 'day,units\n2026-01-02,4\n' >sales/south.csv
shardflow run manifest.yaml -p broken=true || true

for n in 0 1 2 3 4 5 6 7 8 9 10; do # past Delta's first checkpoint
  printf 'k,n\n%s,%s\n' $((n % 2)) $n >readings.csv
  shardflow put readings readings.csv --keys k
done
printf 'a made-up scan' >scan.bin
shardflow put scans scan.bin --keys path --format file

shardflow lifecycle create scans scan-1 --attr site=north
shardflow lifecycle publish scans scan-1 store
shardflow lifecycle watch scans --no-follow --subscription index
shardflow lineage totals

tar --create --xz --owner=0 --group=0 --numeric-owner --file "$here/store-$1.tar.xz" store
