// SPDX-License-Identifier: GPL-2.0
/* Every kind of work request on every transport, with the data checked. */
#include <endian.h>

#include "support/node.h"

static const size_t sizes[] = { 1, 63, 2048, 2049, 3 * PAGE + 5, BUFFER_SIZE };

static void send_all_sizes(enum ibv_qp_type type)
{
	connect_nodes(type);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		send_message(&local, &remote, sizes[i]);
		send_message(&remote, &local, sizes[i]);
	}
}

static void rc_send(void)
{
	send_all_sizes(IBV_QPT_RC);
}

static void uc_send(void)
{
	send_all_sizes(IBV_QPT_UC);
}

static void write_with_immediate(enum ibv_qp_type type)
{
	connect_nodes(type);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct ibv_sge sge = piece(&local, 0, sizes[i]);
		struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE_WITH_IMM, &sge, &remote);
		struct ibv_wc wc;

		fill(local.buffer, sizes[i], i);
		wr.imm_data = htobe32(0x01020300 + i);
		post_receive(remote.qp, piece(&remote, 0, 1), 0);
		CHECK_EQ(perform(&local, &wr, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
		wc = expect_completion(remote.cq, IBV_WC_SUCCESS);
		CHECK_EQ(wc.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
		CHECK_EQ(wc.imm_data, wr.imm_data);
		CHECK_EQ(wc.byte_len, sizes[i]);
		CHECK(is_filled(remote.buffer, sizes[i], i));
	}
}

static void rc_write_with_immediate(void)
{
	write_with_immediate(IBV_QPT_RC);
}

static void uc_write_with_immediate(void)
{
	write_with_immediate(IBV_QPT_UC);
}

static void rc_read(void)
{
	connect_nodes(IBV_QPT_RC);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct ibv_sge sge = piece(&local, 0, sizes[i]);
		struct ibv_send_wr wr = request(IBV_WR_RDMA_READ, &sge, &remote);

		fill(remote.buffer, sizes[i], i);
		CHECK_EQ(perform(&local, &wr, IBV_WC_SUCCESS).byte_len, sizes[i]);
		CHECK(is_filled(local.buffer, sizes[i], i));
	}
}

static void empty_send_with_immediate(void)
{
	struct ibv_send_wr wr;
	struct ibv_wc wc;

	connect_nodes(IBV_QPT_RC);
	wr = request(IBV_WR_SEND_WITH_IMM, NULL, &remote);
	wr.imm_data = htobe32(0xdeadbeef);
	post_receive(remote.qp, piece(&remote, 0, 8), 77);
	perform(&local, &wr, IBV_WC_SUCCESS);
	wc = expect_completion(remote.cq, IBV_WC_SUCCESS);
	CHECK_EQ(wc.wr_id, 77);
	CHECK_EQ(wc.byte_len, 0);
	CHECK(wc.wc_flags & IBV_WC_WITH_IMM);
	CHECK_EQ(wc.imm_data, wr.imm_data);
}

static void scatter_and_gather(void)
{
	struct ibv_recv_wr *bad, receive = { .num_sge = 2 };
	struct ibv_send_wr wr;

	connect_nodes(IBV_QPT_RC);
	struct ibv_sge from[] = {
		piece(&local, 9000, 1), piece(&local, 100, 5000), piece(&local, 20000, 999),
	};
	struct ibv_sge to[] = { piece(&remote, 30000, 5001), piece(&remote, 7, 2000) };

	fill(local.buffer, BUFFER_SIZE, 1);
	receive.sg_list = to;
	CHECK_OK(ibv_post_recv(remote.qp, &receive, &bad));
	wr = request(IBV_WR_SEND, from, &remote);
	wr.num_sge = ARRAY_SIZE(from);
	perform(&local, &wr, IBV_WC_SUCCESS);
	CHECK_EQ(expect_completion(remote.cq, IBV_WC_SUCCESS).byte_len, 6000);
	CHECK_EQ(remote.buffer[30000], local.buffer[9000]);
	CHECK_OK(memcmp(remote.buffer + 30001, local.buffer + 100, 5000));
	CHECK_OK(memcmp(remote.buffer + 7, local.buffer + 20000, 999));
	CHECK(is_zero(remote.buffer + 1006, 2000));
}

/* Inline data is cut at every 64 bytes of the descriptor, so try each length. */
static void inline_send_of_every_length(void)
{
	connect_nodes(IBV_QPT_RC);
	for (uint32_t size = 1; size <= 200; size++) {
		uint8_t unregistered[200];
		struct ibv_sge sge = { (uintptr_t)unregistered, size, 0 };
		struct ibv_send_wr wr = request(IBV_WR_SEND, &sge, &remote);

		fill(unregistered, size, size);
		wr.send_flags |= IBV_SEND_INLINE;
		post_receive(remote.qp, piece(&remote, 0, PAGE), 0);
		perform(&local, &wr, IBV_WC_SUCCESS);
		CHECK_EQ(expect_completion(remote.cq, IBV_WC_SUCCESS).byte_len, size);
		CHECK(is_filled(remote.buffer, size, size));
	}
}

static void fence_waits_for_a_read(void)
{
	struct ibv_send_wr read, send;
	struct ibv_sge sge;

	connect_nodes(IBV_QPT_RC);
	sge = piece(&local, 0, 2 * PAGE);
	read = request(IBV_WR_RDMA_READ, &sge, &remote);
	send = request(IBV_WR_SEND, &sge, &remote);
	read.next = &send;
	read.send_flags = 0;
	send.send_flags |= IBV_SEND_FENCE;
	fill(remote.buffer, 2 * PAGE, 5);
	post_receive(remote.qp, piece(&remote, 4 * PAGE, 2 * PAGE), 0);
	CHECK_EQ(perform(&local, &read, IBV_WC_SUCCESS).opcode, IBV_WC_SEND);
	expect_completion(remote.cq, IBV_WC_SUCCESS);
	CHECK(is_filled(remote.buffer + 4 * PAGE, 2 * PAGE, 5));
}

/* Returns the value that the card found. */
static uint64_t atomic(enum ibv_wr_opcode opcode, uint64_t compare_or_add, uint64_t swap)
{
	struct ibv_sge sge = piece(&local, 0, 8);
	struct ibv_send_wr wr = request(opcode, &sge, &remote);

	wr.wr.atomic.compare_add = compare_or_add;
	wr.wr.atomic.swap = swap;
	perform(&local, &wr, IBV_WC_SUCCESS);
	return *(uint64_t *)local.buffer;
}

static void atomics(void)
{
	uint64_t *target;

	connect_nodes(IBV_QPT_RC);
	target = (uint64_t *)remote.buffer;
	*target = 0x1ffffffff;
	CHECK_EQ(atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, 2, 0), 0x1ffffffff);
	CHECK_EQ(atomic(IBV_WR_ATOMIC_CMP_AND_SWP, 1, 9), 0x200000001);
	CHECK_EQ(*target, 0x200000001);
	CHECK_EQ(atomic(IBV_WR_ATOMIC_CMP_AND_SWP, 0x200000001, 9), 0x200000001);
	CHECK_EQ(*target, 9);
}

static struct ibv_send_wr datagram(struct ibv_sge *sge, struct ibv_ah_attr path, uint32_t qkey)
{
	struct ibv_send_wr wr = request(IBV_WR_SEND, sge, &remote);

	wr.wr.ud.ah = CHECK(ibv_create_ah(local.pd, &path));
	wr.wr.ud.remote_qpn = remote.qp->qp_num;
	wr.wr.ud.remote_qkey = qkey;
	return wr;
}

static void ud_send_with_global_header(void)
{
	struct ibv_ah_attr path;
	struct ibv_send_wr wr;
	struct ibv_grh *header;
	union ibv_gid source;
	struct ibv_sge sge;
	struct ibv_wc wc;

	connect_nodes(IBV_QPT_UD);
	path = path_to(&remote, 1);
	path.is_global = 1;
	path.grh.hop_limit = 3;
	CHECK_OK(ibv_query_gid(remote.context, 1, 0, &path.grh.dgid));
	CHECK_OK(ibv_query_gid(local.context, 1, 0, &source));
	sge = piece(&local, 0, 2048);
	wr = datagram(&sge, path, QKEY);
	fill(local.buffer, 2048, 3);
	post_receive(remote.qp, piece(&remote, 0, PAGE), 0);
	perform(&local, &wr, IBV_WC_SUCCESS);

	wc = expect_completion(remote.cq, IBV_WC_SUCCESS);
	header = (struct ibv_grh *)remote.buffer;
	CHECK(wc.wc_flags & IBV_WC_GRH);
	CHECK_EQ(wc.byte_len, GRH_SIZE + 2048);
	CHECK_EQ(wc.src_qp, local.qp->qp_num);
	CHECK_EQ(wc.slid, port_lid(&local, 1));
	CHECK_OK(memcmp(&header->sgid, &source, sizeof(source)));
	CHECK(is_filled(remote.buffer + GRH_SIZE, 2048, 3));
}

static void ud_drops_a_wrong_qkey(void)
{
	struct ibv_send_wr wrong, right;
	struct ibv_sge one, two;

	connect_nodes(IBV_QPT_UD);
	one = piece(&local, 0, 1);
	two = piece(&local, 0, 2);
	wrong = datagram(&one, path_to(&remote, 1), QKEY + 1);
	right = datagram(&two, path_to(&remote, 1), QKEY);
	post_receive(remote.qp, piece(&remote, 0, PAGE), 0);
	perform(&local, &wrong, IBV_WC_SUCCESS);
	perform(&local, &right, IBV_WC_SUCCESS);
	CHECK_EQ(expect_completion(remote.cq, IBV_WC_SUCCESS).byte_len, GRH_SIZE + 2);
}

static void loopback_on_one_card(void)
{
	open_node(&local, device_name);
	open_node(&remote, device_name);
	local.qp = create_qp(&local, IBV_QPT_RC);
	remote.qp = create_qp(&remote, IBV_QPT_RC);
	connect_qps(&local, &remote);
	send_message(&local, &remote, 5000);
}

static void sender_waits_for_a_late_receive(void)
{
	struct ibv_send_wr wr;

	connect_nodes(IBV_QPT_RC);
	wr = request(IBV_WR_SEND, NULL, &remote);
	post(local.qp, &wr);
	expect_no_completion(local.cq);
	post_receive(remote.qp, piece(&remote, 0, 8), 0);
	expect_completion(local.cq, IBV_WC_SUCCESS);
	expect_completion(remote.cq, IBV_WC_SUCCESS);
}

static void silent_peer_exhausts_the_retries(void)
{
	struct ibv_send_wr wr;

	connect_nodes(IBV_QPT_RC);
	CHECK_OK(ibv_destroy_qp(remote.qp));
	wr = request(IBV_WR_SEND, NULL, &remote);
	perform(&local, &wr, IBV_WC_RETRY_EXC_ERR);
	CHECK_EQ(query_qp(local.qp).qp_state, IBV_QPS_ERR);
}

static void short_receive_is_an_error_at_both_ends(void)
{
	struct ibv_send_wr wr;
	struct ibv_sge sge;

	connect_nodes(IBV_QPT_RC);
	sge = piece(&local, 0, 100);
	wr = request(IBV_WR_SEND, &sge, &remote);
	post_receive(remote.qp, piece(&remote, 0, 99), 0);
	perform(&local, &wr, IBV_WC_REM_INV_REQ_ERR);
	expect_completion(remote.cq, IBV_WC_LOC_LEN_ERR);
}

/* The card counts queue entries in 16 bits. */
static void indices_pass_65536(void)
{
	struct ibv_send_wr wrs[QUEUE_DEPTH];

	connect_nodes(IBV_QPT_RC);
	for (uint32_t first = 0; first < 66000; first += QUEUE_DEPTH) {
		for (uint32_t i = 0; i < QUEUE_DEPTH; i++) {
			post_receive(remote.qp, piece(&remote, 0, 8), first + i);
			wrs[i] = request(IBV_WR_SEND_WITH_IMM, NULL, &remote);
			wrs[i].wr_id = first + i;
			wrs[i].imm_data = first + i;
			wrs[i].next = i + 1 < QUEUE_DEPTH ? &wrs[i + 1] : NULL;
		}
		post(local.qp, wrs);
		for (uint32_t i = first; i < first + QUEUE_DEPTH; i++) {
			struct ibv_wc wc = expect_completion(remote.cq, IBV_WC_SUCCESS);

			CHECK_EQ(wc.wr_id, i);
			CHECK_EQ(wc.imm_data, i);
			CHECK_EQ(expect_completion(local.cq, IBV_WC_SUCCESS).wr_id, i);
		}
	}
}

const struct test_case cases[] = {
	CASE(rc_send),
	CASE(uc_send),
	CASE(rc_write_with_immediate),
	CASE(uc_write_with_immediate),
	CASE(rc_read),
	CASE(empty_send_with_immediate),
	CASE(scatter_and_gather),
	CASE(inline_send_of_every_length),
	CASE(fence_waits_for_a_read),
	CASE(atomics),
	CASE(ud_send_with_global_header),
	CASE(ud_drops_a_wrong_qkey),
	CASE(loopback_on_one_card),
	CASE(sender_waits_for_a_late_receive),
	CASE(silent_peer_exhausts_the_retries),
	CASE(short_receive_is_an_error_at_both_ends),
	CASE(indices_pass_65536),
	{}
};
