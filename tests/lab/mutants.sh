#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Every planted bug still applies. The verdicts of tests/mutants/run, in a copy whose guests only
# replay a log.
set -u

cd "$(dirname "$0")/../.." || exit 1
# shellcheck source=tests/lab/lib/checks.sh
source tests/lab/lib/checks.sh

# ends STATUS TEXT ARGUMENT...
ends() {
	local status=0

	OUTPUT=$(tests/mutants/run "${@:3}" 2>&1) || status=$?
	[[ $status == "$1" && $OUTPUT == *"$2"* ]]
}

# bug_is LINE...
bug_is() {
	printf '%s\n' 'bug example' 'in ring.rs' "$@" 'test traffic' >tests/mutants/bugs/table
}

# guest_prints 'WITH THE BUG' ['WITHOUT IT']
guest_prints() {
	echo "$1" >planted.log
	echo "${2-# ok 1 works}" >clean.log
}

plan 11 ''
check "every bug applies to the driver" ends 0 ' 0 failed' --apply

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R --parents scripts tests/mutants/{run,table.sh} "$copy"
cd "$copy" || exit 1
mkdir rust_hca tests/mutants/bugs
touch Kbuild
printf '%s\n' '    stamp();' 'ring();' 'ring();' >rust_hca/ring.rs
echo 'module model:' >Makefile
printf '#!/bin/sh\n! grep -rq typo build/mutants/*/source\n' >scripts/in-root
printf '#!/bin/sh\ncase "$*" in *--module*) cat planted.log ;; *) cat clean.log ;; esac\n' >scripts/selftest

bug_is '- stamp();'
guest_prints '# not ok 1 works'
check "a failed case catches a bug" ends 0 '2 passed, 0 failed'
guest_prints '# ok 1 works'
check "a bug that survives fails the run" ends 1 'it survives'
guest_prints '# not ok 1 works' '# not ok 1 works'
check "so does a test that fails without its bug" ends 1 'not ok 2 traffic passes without a bug'
guest_prints '# not ok 1 works'
bug_is '- stamp();' '+ typo'
check "and a bug that does not build" ends 1 'it does not build'
bug_is '- gone();'
check "or no longer applies" ends 1 'ring.rs no longer has: gone();'
bug_is '- ring();'
check "or applies in two places" ends 1 'ring.rs has this twice: ring();'
bug_is '- stamp();' 'violation Prefetch'
guest_prints 'violation: card 0: Prefetch: no stamp'
check "a violation that the table names catches a bug" ends 0 '2 passed, 0 failed'
guest_prints 'violation: card 0: Doorbell: malformed'
check "another violation does not" ends 1 'it survives'
bug_is '- stamp();' 'oops kfree'
guest_prints '[ 17.7] RIP: 0010:kfree+0x7c/0x1b0'
check "an oops in a function that the table names catches a bug" ends 0 '2 passed, 0 failed'
guest_prints '[ 17.7] RIP: 0010:kfree_skb+0x7c/0x1b0'
check "another oops does not" ends 1 'it survives'
all_passed
