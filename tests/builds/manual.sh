# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Runs the commands of the manual as they stand there.

sudo() {
	"$@"
}

# as_documented COMMAND [ARGUMENT...]
as_documented() {
	sed 's/^ *//; s/ *#.*//' /src/Documentation/install.rst | grep -Fx -- "$1" ||
		{ echo "install.rst does not have: $1" >&2; return 1; }
	eval "$*"
}
