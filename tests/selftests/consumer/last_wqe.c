// SPDX-License-Identifier: GPL-2.0
/* LAST_WQE_REACHED comes once each time that a QP on an SRQ enters the error state, and only then. */
#include "consumer.h"

#include <linux/delay.h>

/* What a QP goes through while the card lives. */
enum history {
	LEFT_IN_RESET,
	LEFT_IN_INIT,
	LEFT_IN_RTS,
	MOVED_TO_ERR,
	FAILED_BY_THE_CARD,
	REUSED,
	WITHOUT_SRQ,
	HISTORIES
};

/* A case moves every QP to ERR after its history. */
enum stage { BEFORE_MOVE, AFTER_MOVE, STAGES };

static const struct {
	const char *name;
	enum ib_qp_state first_state;
	/* In all, up to that stage. */
	int events[STAGES];
} histories[HISTORIES] = {
	/* No transition leads from RESET to ERR. */
	[LEFT_IN_RESET] = { "left in RESET", IB_QPS_RESET, { 0, 0 } },
	[LEFT_IN_INIT] = { "left in INIT", IB_QPS_INIT, { 0, 1 } },
	[LEFT_IN_RTS] = { "left in RTS", IB_QPS_RTS, { 0, 1 } },
	[MOVED_TO_ERR] = { "moved to ERR", IB_QPS_RTS, { 1, 1 } },
	[FAILED_BY_THE_CARD] = { "failed by the card", IB_QPS_RTS, { 1, 1 } },
	[REUSED] = { "taken through ERR and RESET to INIT", IB_QPS_RTS, { 1, 2 } },
	[WITHOUT_SRQ] = { "without an SRQ", IB_QPS_RTS, { 0, 0 } },
};

struct watched_qp {
	struct ib_qp *qp;
	atomic_t events;
	bool could_not_sleep;
};

static void count_last_wqe(struct ib_event *event, void *context)
{
	struct watched_qp *watched = context;

	if (event->event != IB_EVENT_QP_LAST_WQE_REACHED)
		return;
	if (!may_sleep())
		WRITE_ONCE(watched->could_not_sleep, true);
	atomic_inc(&watched->events);
}

static int live_through(struct endpoint *end, struct watched_qp *watched, enum history history)
{
	struct ib_qp_init_attr attr = qp_request(end, IB_QPT_RC);
	struct ib_sge bad_key = { end->dma, 8, ~end->pd->local_dma_lkey };
	struct ib_send_wr bad_send = { .opcode = IB_WR_SEND, .sg_list = &bad_key, .num_sge = 1 };

	attr.event_handler = count_last_wqe;
	attr.qp_context = watched;
	if (history == WITHOUT_SRQ) {
		attr.srq = NULL;
		attr.cap.max_recv_wr = attr.cap.max_recv_sge = 1;
	}
	CREATE(watched->qp, ib_create_qp(end->pd, &attr));
	CHECK_OK(advance_qp(watched->qp, histories[history].first_state, end->lid, watched->qp->qp_num));

	if (history == FAILED_BY_THE_CARD)
		CHECK_OK(ib_post_send(watched->qp, &bad_send, NULL));
	if (history == MOVED_TO_ERR || history == REUSED)
		CHECK_OK(set_qp_state(watched->qp, IB_QPS_ERR));
	CHECK(wait_for_count(&watched->events, histories[history].events[BEFORE_MOVE]));
	if (history == REUSED) {
		CHECK_OK(set_qp_state(watched->qp, IB_QPS_RESET));
		CHECK_OK(advance_qp(watched->qp, IB_QPS_INIT, 0, 0));
	}
	return 0;
}

/* Each count must lie between those of two stages. Logs every one that does not. */
static bool counts_are_within(struct watched_qp *all, enum stage earliest, enum stage latest,
			      const char *moment)
{
	bool right = true;

	for (int i = 0; i < HISTORIES; i++)
		wait_for_count(&all[i].events, histories[i].events[earliest]);
	msleep(QUIET_MS);
	for (int i = 0; i < HISTORIES; i++) {
		int least = histories[i].events[earliest], most = histories[i].events[latest];
		int events = atomic_read(&all[i].events);

		if (events >= least && events <= most)
			continue;
		pr_info("%s, the QP %s has had %d events, not %d\n", moment, histories[i].name,
			events, clamp(events, least, most));
		right = false;
	}
	return right;
}

static int move_all_to_error(struct watched_qp *all)
{
	for (int i = 0; i < HISTORIES; i++)
		CHECK_EQ(set_qp_state(all[i].qp, IB_QPS_ERR), i == LEFT_IN_RESET ? -EINVAL : 0);
	return 0;
}

static int follow_histories(struct endpoint *end, struct watched_qp *all, bool card_dies)
{
	CHECK_OK(create_srq(end, 15, 1));
	for (int i = 0; i < HISTORIES; i++)
		CHECK_OK(live_through(end, &all[i], i));
	CHECK(counts_are_within(all, BEFORE_MOVE, BEFORE_MOVE, "at first"));
	if (card_dies) {
		CHECK_OK(wait_for_death(end->device));
		/* The death may count as the entry. The move is then none. */
		CHECK(counts_are_within(all, BEFORE_MOVE, AFTER_MOVE, "after the death"));
	}
	CHECK_OK(move_all_to_error(all));
	CHECK(counts_are_within(all, AFTER_MOVE, AFTER_MOVE, "after a move to ERR"));
	CHECK_OK(move_all_to_error(all));
	CHECK(counts_are_within(all, AFTER_MOVE, AFTER_MOVE, "after a second move to ERR"));
	/* On a live card, qp_events.c sees to this. */
	for (int i = 0; card_dies && i < HISTORIES; i++)
		CHECK(!all[i].could_not_sleep);
	return 0;
}

static int check_histories(struct rig *rig, bool card_dies)
{
	struct watched_qp all[HISTORIES] = {};
	int error = follow_histories(&rig->local, all, card_dies);

	for (int i = 0; i < HISTORIES; i++)
		if (all[i].qp)
			ib_destroy_qp(all[i].qp);
	return error;
}

static int last_wqe_comes_once_for_each_error(struct rig *rig)
{
	return check_histories(rig, false);
}

static int last_wqe_on_a_dead_card(struct rig *rig)
{
	return check_histories(rig, true);
}

static int move_while_the_card_dies(struct endpoint *end, struct watched_qp *watched)
{
	CHECK_OK(create_srq(end, 15, 1));
	CHECK_OK(live_through(end, watched, LEFT_IN_RTS));
	CHECK_OK(wait_for_cue("ready to move the QP"));
	for (int move = 0; move < 2; move++) {
		CHECK_OK(set_qp_state(watched->qp, IB_QPS_ERR));
		wait_for_count(&watched->events, 1);
		msleep(QUIET_MS);
		CHECK_EQ(atomic_read(&watched->events), 1);
	}
	return 0;
}

/* The script silences the card before the move to ERR, and kills it during the move. */
static int last_wqe_outlives_the_card(struct rig *rig)
{
	struct watched_qp watched = {};
	int error = move_while_the_card_dies(&rig->local, &watched);

	if (watched.qp)
		ib_destroy_qp(watched.qp);
	return error;
}

const struct consumer_case last_wqe_cases[] = {
	CASE(last_wqe_comes_once_for_each_error),
	SCRIPTED_CASE(last_wqe_on_a_dead_card),
	SCRIPTED_CASE(last_wqe_outlives_the_card),
	{}
};
