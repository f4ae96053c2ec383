/* SPDX-License-Identifier: GPL-2.0 */
/* An ib_core consumer that tests a provider's kernel verbs. */
#ifndef HCA_CONSUMER_H
#define HCA_CONSUMER_H

#undef pr_fmt
#define pr_fmt(format) KBUILD_MODNAME ": " format

#include <rdma/ib_verbs.h>

#define BUFFER_PAGES 8
#define BUFFER_SIZE (BUFFER_PAGES * PAGE_SIZE)
#define QUEUE_DEPTH 64
#define QKEY 0x11111111
#define GRH_SIZE 40
#define PATIENCE (60 * HZ)
/* How long to watch for something that must not happen. */
#define QUIET_MS 200

/* One end of a cable. close_endpoint() frees whatever a case has left in it. */
struct endpoint {
	struct ib_device *device;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_srq *srq;
	struct ib_qp *qp;
	struct ib_mr *mr;
	struct ib_ah *ah;
	u8 *buffer;
	dma_addr_t dma;
	u32 lid;
	atomic_t cq_events;
	atomic_t srq_limit_events;
};

struct rig {
	struct endpoint local, remote;
	unsigned int arguments[3];
};

struct consumer_case {
	const char *name;
	int (*run)(struct rig *rig);
	/* Not listed: a script must give it arguments or check its effect. */
	bool scripted;
};

#define CASE(function) { #function, function, false }
#define SCRIPTED_CASE(function) { #function, function, true }

/* Each ends with an empty entry. */
extern const struct consumer_case posting_cases[], blueflame_cases[], registration_cases[],
	limit_cases[], lifecycle_cases[], timing_cases[], offload_cases[], fault_cases[],
	dead_card_cases[], flush_race_cases[], last_wqe_cases[], qp_event_cases[], command_cases[],
	leak_cases[], ring_cases[], roce_cases[], counted_cases[];
extern const struct file_operations page_table_operations, leak_operations, shutdown_operations,
	shared_line_operations;

void add_net_queue_file(struct dentry *folder);

/* Logs what the script is to do now, and waits until it writes 1 to <debugfs>/hca_consumer/cue. */
int wait_for_cue(const char *request);
/* Logs that the script is to kill the card, and waits for DEVICE_FATAL. */
int wait_for_death(struct ib_device *device);

/* The client's remove() calls this, and leaves the leaked objects alone. */
void disown_leaks(struct ib_device *device);
int destroy_leaks(void);

int open_endpoint(struct endpoint *end, struct ib_device *device);
void close_endpoint(struct endpoint *end);

struct ib_qp_init_attr qp_request(const struct endpoint *end, enum ib_qp_type type);
int create_qp(struct endpoint *end, struct ib_qp_init_attr *attr);
struct rdma_ah_attr path_to(u32 lid);
/* From RESET to the goal, which is RTS at most. */
int advance_qp(struct ib_qp *qp, enum ib_qp_state goal, u32 peer_lid, u32 peer_qpn);
int advance_qp_along(struct ib_qp *qp, enum ib_qp_state goal, struct rdma_ah_attr path, u32 peer_qpn);
/* Takes the QPs of both ends to RTS. For UD, each gets an address handle for the other. */
int connect_qps(struct rig *rig);
int connect_rig(struct rig *rig, enum ib_qp_type type);
int set_qp_state(struct ib_qp *qp, enum ib_qp_state state);
int create_srq(struct endpoint *end, u32 depth, u32 entries);

struct ib_sge piece(const struct endpoint *end, size_t offset, size_t size);
int post_receive(struct endpoint *end, struct ib_sge sge, u64 id);
/* A signalled send that suits the end's QP, whatever its type. */
struct ib_ud_wr send_request(const struct endpoint *end, const struct endpoint *peer, struct ib_sge *sge);
int expect_completion(struct endpoint *end, enum ib_wc_status status, struct ib_wc *wc);
int expect_no_completion(struct endpoint *end);
/* Posts, and waits for a completion that has this status. */
int perform(struct endpoint *end, const struct ib_send_wr *wr, enum ib_wc_status status);
int send_message(struct endpoint *from, struct endpoint *to, size_t size, int flags);
bool wait_for_count(atomic_t *count, int wanted);

#define OWN_GROUP { .raw = { 0xff, 0x12, [15] = 7 } }
/* An address handle that the local end has already must lead to OWN_GROUP. */
int multicast_loopback_can_be_blocked(struct rig *rig);

static inline bool may_sleep(void)
{
	return in_task() && !in_atomic() && !irqs_disabled() && !rcu_preempt_depth();
}

void fill(u8 *buffer, size_t size, u32 seed);
bool is_filled(const u8 *buffer, size_t size, u32 seed);

/* These return from the function that uses them. */
#define CHECK_EQ(actual, expected) do { \
	long long got = (actual), wanted = (expected); \
	if (got != wanted) { \
		pr_info("%s:%d: %s is %lld (%#llx), not %lld\n", __FILE__, __LINE__, #actual, \
			got, got, wanted); \
		return -EIO; \
	} \
} while (0)

#define CHECK(condition) CHECK_EQ(!!(condition), true)
#define CHECK_OK(call) CHECK_EQ(call, 0)

/* Stores a new object in its slot, which never holds an error pointer. */
#define CREATE(slot, call) do { \
	typeof(slot) created = (call); \
	CHECK_OK(PTR_ERR_OR_ZERO(created)); \
	(slot) = created; \
} while (0)

#endif
