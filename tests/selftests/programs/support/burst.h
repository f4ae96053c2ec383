/* SPDX-License-Identifier: GPL-2.0 */
/*
 * For counting the instructions of an Ethernet path. How many frames share an interrupt is
 * otherwise chance, so the card's queues interrupt only when a workload lets them. The peer never
 * interrupts while anything is counted, and neither do the card's commands.
 */
#ifndef BURST_H
#define BURST_H

#include <stdbool.h>

/* The frames that share an interrupt. */
#define BURST 32

/* Until the process ends, for the cards of HCA_CARDS. The kernel needs iomem=relaxed. */
void hold_card_interrupts(void);

/* These count the calls between them. No card interrupts meanwhile. */
void begin_counted_calls(void);
void end_counted_calls(void);

/* Counts the interrupts that the card has held back, and goes on counting until `is_done`. */
void count_card_interrupts(bool (*is_done)(void));

/* Fails the case unless that comes true. */
void wait_for(bool (*condition)(void));

/* Runs `step` so many times for each sample. It does `work`, of which `work_in_a_turn` is a turn. */
void sample_bursts(void (*step)(void), int steps, long work, long work_in_a_turn);

#endif
