# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Decides whether a run counts, whatever COMMAND returned.

KERNEL_REPORT='^(\[[^]]*\])+ (BUG:|WARNING:|Oops|kernel BUG|Kernel panic|UBSAN:'
KERNEL_REPORT+='|-+\[ cut here \]|watchdog: BUG|INFO: (task .* blocked|trying to register)'
KERNEL_REPORT+='|rcu: INFO: .* stall|rust_kernel: panicked|kmemleak: [0-9]+ new suspected'
KERNEL_REPORT+='|DMAR: \[DMA (Read|Write).* fault)'

# Says on standard error all that was wrong.
run_was_sound() {
	local sound=true

	complain() {
		say "$1"
		sed 's/\r$//; s/^/    /' >&2
		sound=false
	}
	if grep -qaE "$KERNEL_REPORT" "$LOGS/kernel.log"; then
		complain "the kernel reported a bug:" \
			< <(grep -aE -m 1 -A 50 "$KERNEL_REPORT" "$LOGS/kernel.log")
	elif [[ -s $EXCHANGE/taint ]]; then
		complain "the kernel reported a bug, but not on its console:" <"$EXCHANGE/taint"
	fi
	[[ ! -s $EXCHANGE/sanitizers.log ]] ||
		complain "the kernel's sanitizers ended with:" <"$EXCHANGE/sanitizers.log"
	if grep -q '^violation:' "$LOGS/model.log"; then
		complain "the model recorded violations:" < <(grep -m 20 '^violation:' "$LOGS/model.log")
	elif ((MODEL_STATUS)); then
		complain "the model ended with status $MODEL_STATUS:" < <(tail -n 20 "$LOGS/model.log")
	fi
	if [[ $STOPPED ]]; then
		complain "$STOPPED; the kernel's last words:" < <(tail -n 10 "$LOGS/kernel.log")
	elif [[ ! -s $LOGS/kernel.log ]]; then
		complain "the guest did not boot:" <"$LOGS/qemu.log"
	elif [[ ! -s $EXCHANGE/status ]] && $sound; then
		complain "the guest stopped early; the kernel's last words:" \
			< <(tail -n 20 "$LOGS/kernel.log")
	fi
	$sound
}
