/* SPDX-License-Identifier: GPL-2.0 */
/* Sockets on both ends of an Ethernet cable. The peer's end has a network namespace of its own. */
#ifndef NETWORK_H
#define NETWORK_H

#include <stdbool.h>
#include <sys/socket.h>

enum side { CARD, PEER };

/* How long something that should arrive at once may take. */
#define ARRIVAL_MS 60000

int socket_on(enum side side, int domain, int type, int protocol);
/* For a program whose DEVICE and PEER are IP addresses. */
int bound_socket(enum side side, int type);
void connect_to(int from, int to);
void set_option(int socket, int level, int name, int value);
bool has_input(int socket, int milliseconds);

#endif
