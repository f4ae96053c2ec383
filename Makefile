# SPDX-License-Identifier: GPL-2.0
#
# Every target sets up what it needs. To build for a kernel of your own, run
# `make -C KDIR M=$PWD`, which reads Kbuild and not this file.

.PHONY: help demo check test soak test-kernels conformance mutants bench deb install check-builds docs module model fmt lint clean

help:
	@echo 'make demo     move RDMA traffic through the driver, in a guest with model cards'
	@echo 'make check    the quick tier: linters, unit tests and a short guest for each area'
	@echo 'make test     run the linters and all tests; TESTS="PATTERN..." picks some'
	@echo 'make soak     the long tests: faults in a row, reloads, very many objects'
	@echo 'make test-kernels  traffic, recovery and unbind on Linux 7.0 to 7.2, and on arm64'
	@echo 'make conformance  compare what both drivers tell the card; part of make test'
	@echo 'make mutants  plant bugs in the driver, and fail if one survives; BUGS="PATTERN..." picks some'
	@echo 'make bench    time both drivers; ROUNDS=N and ONLY=probe|control|kernel|data|ethernet|loading'
	@echo '              narrow it, and PROFILE=1 profiles them instead'
	@echo 'make bench ONLY=instructions  count their instructions; ROWS=REGEX picks some rows'
	@echo 'make deb      build a DKMS package into build/deb'
	@echo 'make install  build for this machine and install; KDIR, DESTDIR and PREFIX are honoured'
	@echo 'make docs     build the manual into build/docs'
	@echo 'make check-builds  build for other kernels, compilers and page sizes, and boot with the package'
	@echo 'make module   build build/stock/rust_hca.ko; CLIPPY=1 lints it instead'
	@echo 'make model    build the card model'
	@echo 'make fmt      format the Rust code'
	@echo 'make lint     run rustfmt, clippy and shellcheck; CHECKS="..." picks some'
	@echo 'make clean    remove build/'

demo: module
	@scripts/hca-vm --driver none --card extdb-sram,port2=eth --timeout 600 -- scripts/guest/demo </dev/null

check:
	@scripts/run-tests --quick $(if $(TESTS),'$(TESTS)')

test:
	@scripts/run-tests $(if $(TESTS),'$(TESTS)')

soak:
	@scripts/run-tests --soak $(if $(TESTS),'$(TESTS)')

test-kernels:
	@scripts/run-tests --kernels $(if $(TESTS),'$(TESTS)')

conformance:
	@tests/conformance/run

mutants:
	@tests/mutants/run $(if $(BUGS),'$(BUGS)')

bench: module
	@tests/bench/run

DEB_PACKAGES = $(shell sed 's/\#.*//' scripts/config/deb-packages | xargs | tr ' ' ,)

deb:
	@scripts/in-root --install $(DEB_PACKAGES) scripts/lib/build-deb

check-builds: deb
	@scripts/in-root --install clang,lld,llvm tests/builds/kernels
	@tests/builds/boot

docs:
	@scripts/in-root --no-kernel --install python3-sphinx \
		sphinx-build -q -W -C -D project=rust_hca Documentation build/docs

KDIR ?= /lib/modules/$(shell uname -r)/build
PREFIX ?= /usr/local

install:
	packaging/build-for-kernel '$(KDIR)' build/host
	release=$$(modinfo -F vermagic build/host/rust_hca.ko | cut -d ' ' -f 1) && \
		install -D -m 644 -t "$(DESTDIR)/lib/modules/$$release/updates" build/host/rust_hca.ko && \
		$(if $(DESTDIR),true,depmod "$$release")
	packaging/install-files '$(DESTDIR)' '$(PREFIX)'
	$(if $(DESTDIR),true,'$(PREFIX)/libexec/rust-hca/hook' install)

module:
ifeq ($(CLIPPY),1)
	@scripts/in-root scripts/lib/lint clippy:module
else
	@scripts/in-root scripts/lib/build-module . build/stock
endif

model:
	@scripts/in-root --no-kernel cargo build --release --locked --manifest-path tests/model/Cargo.toml

fmt:
	@scripts/in-root scripts/lib/lint --format

lint:
	@scripts/in-root scripts/lib/lint $(CHECKS)

clean:
	rm -rf build
