# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034 # for the files that source this one
# Inside the root: Debian packages, unpacked into a scratch folder and not installed.

mkdir -p /src/build
SCRATCH=$(mktemp -d -p /src/build builds.XXXXXX)
trap 'rm -rf "$SCRATCH"' EXIT
RELEASE=$(</kernel/release)
SERIES=$(cut -d . -f 1,2 <<<"$RELEASE")
APT=(-o "Dir::State::Lists=$SCRATCH/lists" -o "Dir::Cache=$SCRATCH" -o APT::Sandbox::User=root)

mkdir -p "$SCRATCH/lists/partial"
apt-get "${APT[@]}" -qq --error-on=any update

# The versions of linux-source in the archive, newest first.
source_versions() {
	apt-cache "${APT[@]}" madison "linux-source-$SERIES" | awk '{ print $3 }' | sort -urV
}

# unpack PACKAGE[=VERSION]...: into $SCRATCH/files.
unpack() (
	mkdir -p "$SCRATCH/debs"
	cd "$SCRATCH/debs" || exit
	apt-get "${APT[@]}" -qq download "$@"
	for package in *.deb; do
		dpkg-deb -x "$package" ../files
		rm "$package"
	done
)
