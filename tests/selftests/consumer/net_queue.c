// SPDX-License-Identifier: GPL-2.0
/* Writing an interface's index to this file restarts its first receive queue through the queue API. */
#include "consumer.h"

#include <linux/debugfs.h>
#include <net/netdev_rx_queue.h>

static int restart_queue(void *data, u64 index)
{
	struct net_device *interface = dev_get_by_index(&init_net, index);
	int error;

	if (!interface)
		return -ENODEV;
	netdev_lock(interface);
	error = netdev_rx_queue_restart(interface, 0);
	netdev_unlock(interface);
	dev_put(interface);
	return error;
}
DEFINE_DEBUGFS_ATTRIBUTE(restart_queue_operations, NULL, restart_queue, "%llu\n");

void add_net_queue_file(struct dentry *folder)
{
	debugfs_create_file_unsafe("restart_queue", 0200, folder, NULL, &restart_queue_operations);
}

MODULE_IMPORT_NS("NETDEV_INTERNAL");
