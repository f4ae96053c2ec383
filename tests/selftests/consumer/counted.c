// SPDX-License-Identifier: GPL-2.0
/* The kernel's data path, as the benchmarks count its instructions. */
#include "consumer.h"

#include <linux/pci.h>

#include "../programs/support/count.h"

#define BURST 48
#define MAX_BATCH 16
#define MESSAGE_SIZE 8
#define LOOPS 20000

#define SAMPLE(steps, turns_in_a_step, step) \
	TAKE_SAMPLES(msleep(20), steps, turns_in_a_step, 1, CHECK_OK(step))

struct burst {
	struct ib_ud_wr sends[BURST];
	struct ib_wc completions[MAX_BATCH];
	struct ib_sge sge;
};

static int post_receives(struct endpoint *end, int count)
{
	for (int i = 0; i < count; i++)
		CHECK_OK(post_receive(end, piece(end, 0, MESSAGE_SIZE), i));
	return 0;
}

/* So that no counted poll comes too early. */
static void let_the_card_finish(void)
{
	usleep_range(2000, 2500);
}

static int await_receives(struct endpoint *end, int count)
{
	struct ib_wc wc;

	for (int i = 0; i < count; i++)
		CHECK_OK(expect_completion(end, IB_WC_SUCCESS, &wc));
	let_the_card_finish();
	return 0;
}

/* Takes `count` completions, `batch` in each call. */
static int counted_polls(struct endpoint *end, int count, int batch, struct ib_wc *completions)
{
	unsigned long deadline = jiffies + PATIENCE;
	int polled;

	for (; count > 0; count -= polled) {
		COUNTED(polled = ib_poll_cq(end->cq, batch, completions));
		CHECK(polled >= 0 && time_before(jiffies, deadline));
		for (int i = 0; i < polled; i++)
			CHECK_EQ(completions[i].status, IB_WC_SUCCESS);
		if (polled < batch)
			let_the_card_finish();
	}
	return 0;
}

static int counted_post(struct endpoint *end, const struct ib_send_wr *wr)
{
	int error;

	COUNTED(error = ib_post_send(end->qp, wr, NULL));
	return error;
}

static int send_burst(struct rig *rig, struct burst *burst, int batch)
{
	CHECK_OK(post_receives(&rig->remote, BURST));
	for (int i = 0; i < BURST; i += batch)
		CHECK_OK(counted_post(&rig->local, &burst->sends[i].wr));
	CHECK_OK(await_receives(&rig->remote, BURST));
	return counted_polls(&rig->local, BURST, batch, burst->completions);
}

/* Argument: how many requests each call takes. A turn is one request. */
static int counted_sends(struct rig *rig)
{
	struct burst *burst __free(kfree) = kzalloc(sizeof(*burst), GFP_KERNEL);
	int batch = rig->arguments[0];

	CHECK(burst && batch >= 1 && batch <= MAX_BATCH && BURST % batch == 0);
	CHECK_OK(connect_rig(rig, IB_QPT_RC));
	burst->sge = piece(&rig->local, 0, MESSAGE_SIZE);
	for (int i = 0; i < BURST; i++) {
		burst->sends[i] = send_request(&rig->local, &rig->remote, &burst->sge);
		if ((i + 1) % batch)
			burst->sends[i].wr.next = &burst->sends[i + 1].wr;
	}
	SAMPLE(16, BURST, send_burst(rig, burst, batch));
	return 0;
}

/* An unsignalled registration with the command's send behind it, and later an invalidation. */
static int serve_like_nvme(struct rig *rig, struct scatterlist *pages)
{
	struct endpoint *local = &rig->local;
	struct ib_sge sge = piece(local, 0, MESSAGE_SIZE);
	struct ib_ud_wr command = send_request(local, &rig->remote, &sge);
	struct ib_send_wr invalidate = { .opcode = IB_WR_LOCAL_INV, .send_flags = IB_SEND_SIGNALED };
	struct ib_reg_wr reg = {
		.wr = { .opcode = IB_WR_REG_MR, .next = &command.wr },
		.mr = local->mr,
		.access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE,
	};
	struct ib_wc wc;
	int mapped;

	CHECK_OK(post_receives(&rig->remote, 1));
	COUNTED(mapped = ib_map_mr_sg(local->mr, pages, BUFFER_PAGES, NULL, PAGE_SIZE));
	CHECK_EQ(mapped, BUFFER_PAGES);
	ib_update_fast_reg_key(local->mr, ib_inc_rkey(local->mr->rkey));
	reg.key = invalidate.ex.invalidate_rkey = local->mr->rkey;
	CHECK_OK(counted_post(local, &reg.wr));
	CHECK_OK(await_receives(&rig->remote, 1));
	CHECK_OK(counted_polls(local, 1, 1, &wc));

	CHECK_OK(counted_post(local, &invalidate));
	let_the_card_finish();
	return counted_polls(local, 1, 1, &wc);
}

static int counted_registrations(struct rig *rig)
{
	struct endpoint *local = &rig->local;
	struct scatterlist pages[BUFFER_PAGES];

	CHECK_OK(connect_rig(rig, IB_QPT_RC));
	CREATE(local->mr, ib_alloc_mr(local->pd, IB_MR_TYPE_MEM_REG, BUFFER_PAGES));
	sg_init_table(pages, BUFFER_PAGES);
	for (int i = 0; i < BUFFER_PAGES; i++) {
		sg_dma_address(&pages[i]) = local->dma + (BUFFER_PAGES - 1 - i) * PAGE_SIZE;
		sg_dma_len(&pages[i]) = PAGE_SIZE;
	}
	SAMPLE(64, 1, serve_like_nvme(rig, pages));
	return 0;
}

static int take_interrupt(struct rig *rig)
{
	struct ib_ud_wr send = send_request(&rig->local, &rig->remote, NULL);
	unsigned long deadline = jiffies + PATIENCE;
	struct endpoint *local = &rig->local;
	struct ib_wc wc;
	int error;

	CHECK_OK(post_receives(&rig->remote, 1));
	atomic_set(&local->cq_events, 0);
	COUNTED(error = ib_req_notify_cq(local->cq, IB_CQ_NEXT_COMP));
	CHECK_OK(error);

	count_marker(COUNT_INTERRUPTS);
	error = ib_post_send(local->qp, &send.wr, NULL);
	/* No sleep, so that the interrupt never has the CPU's idle state to undo. */
	while (!error && !atomic_read(&local->cq_events) && time_before(jiffies, deadline))
		cpu_relax();
	count_marker(COUNT_NOTHING);

	CHECK_EQ(atomic_read(&local->cq_events), 1);
	CHECK_OK(expect_completion(local, IB_WC_SUCCESS, &wc));
	return expect_completion(&rig->remote, IB_WC_SUCCESS, &wc);
}

static int counted_interrupts(struct rig *rig)
{
	CHECK_OK(connect_rig(rig, IB_QPT_RC));
	SAMPLE(128, 1, take_interrupt(rig));
	return 0;
}

/* Five instructions in each pass: one register read, one barrier and one atomic operation. */
static int run_known_loop(void __iomem *harmless)
{
#ifdef CONFIG_X86_64
	int passes = LOOPS, word = 0;

	COUNTED(asm volatile("1: movl (%2), %%eax; mfence; lock incl %1; decl %0; jnz 1b"
			     : "+r"(passes), "+m"(word) : "r"(harmless) : "eax", "cc"));
	CHECK_EQ(word, LOOPS);
	return 0;
#else
	return -EOPNOTSUPP;
#endif
}

static int sample_known_loop(void __iomem *harmless)
{
	SAMPLE(1, LOOPS, run_known_loop(harmless));
	return 0;
}

/* It checks the counter, and lasts for many timer ticks. The register is of the MSI-X table. */
static int counted_known_loop(struct rig *rig)
{
	struct pci_dev *pci = to_pci_dev(rig->local.device->dma_device);
	void __iomem *table;
	u32 place;
	int error;

	CHECK_OK(pci_read_config_dword(pci, pci->msix_cap + PCI_MSIX_TABLE, &place));
	table = pci_iomap_range(pci, place & PCI_MSIX_TABLE_BIR, place & PCI_MSIX_TABLE_OFFSET, 4);
	CHECK(table);
	error = sample_known_loop(table);
	pci_iounmap(pci, table);
	return error;
}

const struct consumer_case counted_cases[] = {
	SCRIPTED_CASE(counted_sends),
	SCRIPTED_CASE(counted_registrations),
	SCRIPTED_CASE(counted_interrupts),
	SCRIPTED_CASE(counted_known_loop),
	{}
};
