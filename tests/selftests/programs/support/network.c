// SPDX-License-Identifier: GPL-2.0
#define _GNU_SOURCE
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <sched.h>
#include <unistd.h>

#include "harness.h"
#include "network.h"

/* PEER_NAMESPACE of the scripts. */
#define PEER_NAMESPACE "/run/netns/rust_hca-peer"

int socket_on(enum side side, int domain, int type, int protocol)
{
	int home = open("/proc/self/ns/net", O_RDONLY);
	int there = side == PEER ? open(PEER_NAMESPACE, O_RDONLY) : dup(home);
	int result;

	CHECK_OK(setns(there, CLONE_NEWNET));
	result = socket(domain, type, protocol);
	CHECK(result >= 0);
	CHECK_OK(setns(home, CLONE_NEWNET));
	close(there);
	close(home);
	return result;
}

int bound_socket(enum side side, int type)
{
	struct addrinfo hints = { .ai_flags = AI_NUMERICHOST }, *address;
	int result;

	CHECK_OK(getaddrinfo(side == CARD ? device_name : peer_name, NULL, &hints, &address));
	result = socket_on(side, address->ai_family, type, 0);
	CHECK_OK(bind(result, address->ai_addr, address->ai_addrlen));
	freeaddrinfo(address);
	return result;
}

void connect_to(int from, int to)
{
	struct sockaddr_storage address;
	socklen_t length = sizeof(address);

	CHECK_OK(getsockname(to, (struct sockaddr *)&address, &length));
	CHECK_OK(connect(from, (struct sockaddr *)&address, length));
}

void set_option(int socket, int level, int name, int value)
{
	CHECK_OK(setsockopt(socket, level, name, &value, sizeof(value)));
}

bool has_input(int socket, int milliseconds)
{
	struct pollfd wanted = { .fd = socket, .events = POLLIN };

	return poll(&wanted, 1, milliseconds) == 1;
}
