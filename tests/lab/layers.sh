#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The driver's two clients know nothing of each other. Runs on the host.
set -u

cd "$(dirname "$0")/../.." || exit 1
# shellcheck source=tests/lab/lib/checks.sh
source tests/lab/lib/checks.sh

# imports FOLDER MODULE: by its path, or as a member of a `use crate::{...}` that rustfmt has laid out.
imports() {
	grep -rPzq "crate::(\\{(.*, |\\n(?!\\})((?!\\};).*\\n)*?    )?)?$2::" "rust_hca/$1"
}

keeps_apart() {
	! imports "$1" "$2" && ! imports "$2" "$1"
}

sees_both() {
	imports supervisor verbs && imports supervisor ethernet
}

plan 2 ''
check "the search finds the supervisor's imports of both clients" sees_both
check "the clients do not import each other" keeps_apart verbs ethernet
all_passed
