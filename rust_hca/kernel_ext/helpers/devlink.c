// SPDX-License-Identifier: GPL-2.0

struct devlink *rust_hca_helper_devlink_of_port(struct devlink_port *port, unsigned int *index)
{
	*index = port->index;
	return port->devlink;
}
