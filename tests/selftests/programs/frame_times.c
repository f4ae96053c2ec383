// SPDX-License-Identifier: GPL-2.0
/* The card's PTP clock, and its stamps on frames. DEVICE and PEER are interfaces. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/if_ether.h>
#include <linux/net_tstamp.h>
#include <linux/sockios.h>
#include <sys/timex.h>
#include <time.h>
#include <unistd.h>

#include "support/frame.h"
#include "support/harness.h"

#define SECOND 1000000000LL
/* The model's clock may have been read a moment before the stamp that it gives. */
#define SLACK 1000

static struct frame frame;

static long long in_nanoseconds(struct timespec time)
{
	return time.tv_sec * SECOND + time.tv_nsec;
}

static clockid_t open_clock(int socket)
{
	struct ethtool_ts_info info = { .cmd = ETHTOOL_GET_TS_INFO };
	char path[32];
	int file;

	ask_interface(socket, SIOCETHTOOL, &info);
	snprintf(path, sizeof(path), "/dev/ptp%d", info.phc_index);
	file = open(path, O_RDWR);
	CHECK(file >= 0);
	return ~(unsigned int)file << 3 | 3;
}

static long long read_clock(clockid_t clock)
{
	struct timespec time;

	CHECK_OK(clock_gettime(clock, &time));
	return in_nanoseconds(time);
}

/* Of the next frame, or with MSG_ERRQUEUE of the last that was sent. */
static long long take_stamp(int socket, int flags)
{
	char control[256];
	struct msghdr message = { .msg_control = control, .msg_controllen = sizeof(control) };
	struct timespec stamps[3];

	CHECK(has_input(socket, ARRIVAL_MS));
	CHECK(recvmsg(socket, &message, flags) >= 0);
	for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
		if (part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_TIMESTAMPING) {
			memcpy(stamps, CMSG_DATA(part), sizeof(stamps));
			return in_nanoseconds(stamps[2]);
		}
	}
	FAIL("the frame has no stamp");
}

/* The script has turned stamps on, in both directions. */
static void stamps_follow_the_clock(void)
{
	int sockets[2] = { frame_socket(CARD), frame_socket(PEER) };
	clockid_t clock = open_clock(sockets[CARD]);

	set_option(sockets[CARD], SOL_SOCKET, SO_TIMESTAMPING,
		   SOF_TIMESTAMPING_TX_HARDWARE | SOF_TIMESTAMPING_RX_HARDWARE |
		   SOF_TIMESTAMPING_RAW_HARDWARE);
	for (int round = 0; round < 40; round++) {
		enum side sender = round % 2;
		long long before = read_clock(clock), stamp, after;

		numbered_frame(&frame, BROADCAST, 0, round, ETH_ZLEN + 20 * round);
		send_frame(sockets[sender], &frame);
		stamp = take_stamp(sockets[CARD], sender == CARD ? MSG_ERRQUEUE : 0);
		after = read_clock(clock);
		if (stamp < before - SLACK || stamp > after)
			FAIL("frame %d has the stamp %lld, not %lld to %lld", round, stamp, before, after);
	}
}

/* The clock's time between two readings of the system's. */
struct reading {
	long long before, time, after;
};

static struct reading take_reading(clockid_t clock)
{
	struct reading reading = { .before = read_clock(CLOCK_MONOTONIC_RAW) };

	reading.time = read_clock(clock);
	reading.after = read_clock(CLOCK_MONOTONIC_RAW);
	return reading;
}

/* The bounds hold however busy the host is. The two oscillators may differ by a hundredth. */
static void expect_progress(clockid_t clock, struct reading first, long long step, double rate)
{
	struct reading last = take_reading(clock);
	long long passed = last.time - first.time - step;
	long long least = (last.before - first.after) * rate * 0.99;
	long long most = (last.after - first.before) * rate * 1.01;

	if (passed < least || passed > most)
		FAIL("%lld ns have passed on the clock, not %lld to %lld", passed, least, most);
}

static void set_frequency(clockid_t clock, long ppm)
{
	CHECK(clock_adjtime(clock, &(struct timex){ .modes = ADJ_FREQUENCY, .freq = ppm * 65536 }) >= 0);
}

static void clock_obeys(void)
{
	clockid_t clock = open_clock(frame_socket(CARD));
	struct reading first = { .before = read_clock(CLOCK_MONOTONIC_RAW), .time = 1000 * SECOND };

	CHECK_OK(clock_settime(clock, &(struct timespec){ .tv_sec = 1000 }));
	first.after = read_clock(CLOCK_MONOTONIC_RAW);
	CHECK(clock_adjtime(clock, &(struct timex){ .modes = ADJ_SETOFFSET, .time.tv_sec = -300 }) >= 0);
	usleep(300000);
	expect_progress(clock, first, -300 * SECOND, 1);

	for (long ppm = -80000; ppm <= 80000; ppm += 160000) {
		set_frequency(clock, ppm);
		first = take_reading(clock);
		usleep(300000);
		expect_progress(clock, first, 0, 1 + ppm / 1e6);
	}
	set_frequency(clock, 0);
}

const struct test_case cases[] = {
	SCRIPTED_CASE(stamps_follow_the_clock),
	SCRIPTED_CASE(clock_obeys),
	{}
};
