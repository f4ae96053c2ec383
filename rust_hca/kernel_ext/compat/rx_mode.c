// SPDX-License-Identifier: GPL-2.0
/* ndo_set_rx_mode_async(), made from the callback that must not sleep. */

#define RX_MODE_RETRY_DELAY HZ

/* The private area of a net_device. */
struct rust_hca_private {
	void *registered;
	struct net_device *dev;
	int (*set_rx_mode)(struct net_device *dev, struct netdev_hw_addr_list *unicast,
			   struct netdev_hw_addr_list *multicast);
	struct delayed_work work;
};

enum rust_hca_compat_constant {
	NETDEV_PRIVATE_SIZE = sizeof(struct rust_hca_private),
};

static int copy_addresses(struct netdev_hw_addr_list *copy, const struct netdev_hw_addr_list *list)
{
	struct netdev_hw_addr *address, *twin;

	netdev_hw_addr_list_for_each(address, list) {
		twin = kmemdup(address, sizeof(*address), GFP_ATOMIC | __GFP_NOWARN);
		if (!twin)
			return -ENOMEM;
		list_add_tail(&twin->list, &copy->list);
		copy->count++;
	}
	return 0;
}

static void free_addresses(struct netdev_hw_addr_list *copy)
{
	struct netdev_hw_addr *address, *next;

	list_for_each_entry_safe(address, next, &copy->list, list)
		kfree(address);
}

static int report_rx_mode(struct rust_hca_private *private)
{
	struct netdev_hw_addr_list unicast, multicast;
	struct net_device *dev = private->dev;
	int error;

	__hw_addr_init(&unicast);
	__hw_addr_init(&multicast);
	netif_addr_lock_bh(dev);
	error = copy_addresses(&unicast, &dev->uc) ?: copy_addresses(&multicast, &dev->mc);
	netif_addr_unlock_bh(dev);

	if (!error)
		error = private->set_rx_mode(dev, &unicast, &multicast);
	free_addresses(&unicast);
	free_addresses(&multicast);
	return error;
}

static void rx_mode_work(struct work_struct *work)
{
	struct rust_hca_private *private = container_of(work, struct rust_hca_private, work.work);
	struct net_device *dev = private->dev;

	rtnl_lock();
	netdev_lock(dev);
	/* Only a lack of memory passes by itself. */
	if (netif_running(dev) && report_rx_mode(private) == -ENOMEM)
		queue_delayed_work(system_dfl_wq, &private->work, RX_MODE_RETRY_DELAY);
	netdev_unlock(dev);
	rtnl_unlock();
}

void rust_hca_helper_rx_mode_init(struct net_device *dev,
				  int (*set_rx_mode)(struct net_device *, struct netdev_hw_addr_list *,
						     struct netdev_hw_addr_list *))
{
	struct rust_hca_private *private = netdev_priv(dev);

	private->dev = dev;
	private->set_rx_mode = set_rx_mode;
	INIT_DELAYED_WORK(&private->work, rx_mode_work);
}

void rust_hca_helper_rx_mode_schedule(struct net_device *dev)
{
	struct rust_hca_private *private = netdev_priv(dev);

	mod_delayed_work(system_dfl_wq, &private->work, 0);
}

/* Not under the RTNL. */
void rust_hca_helper_rx_mode_end(struct net_device *dev)
{
	struct rust_hca_private *private = netdev_priv(dev);

	disable_delayed_work_sync(&private->work);
}
