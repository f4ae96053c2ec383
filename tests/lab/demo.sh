#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# `make demo` succeeds, and shows each thing that it is meant to. Runs on the host.
set -u

cd "$(dirname "$0")/../.." || exit 1
echo "TAP version 13"
echo "1..1"

output=$(make demo 2>&1)
status=$?
for line in 'PORT_ACTIVE' '^200 iters in' '^ *65536 +200 ' 'write-combining$' \
	'^registrable_bytes: [1-9]' '^location: sram' '^port 1: .*guid_info=[1-9]' \
	'^[1-9][0-9]* bytes have arrived unchanged' '^No violation'; do
	grep -qE -- "$line" <<<"$output" || { echo "# nothing matches: $line"; status=1; }
done

if ((status)); then
	tail -n 40 <<<"$output" | sed 's/^/# /'
	echo "not ok 1 make demo"
	exit 1
fi
echo "ok 1 make demo"
