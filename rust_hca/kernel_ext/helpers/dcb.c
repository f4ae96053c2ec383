// SPDX-License-Identifier: GPL-2.0

void rust_hca_helper_netdev_set_dcb_ops(struct net_device *dev, const struct dcbnl_rtnl_ops *ops)
{
#ifdef CONFIG_DCB
	dev->dcbnl_ops = ops;
#endif
}

int rust_hca_helper_dcb_getapp(struct net_device *dev, struct dcb_app *app)
{
	return IS_ENABLED(CONFIG_DCB) ? dcb_getapp(dev, app) : 0;
}

int rust_hca_helper_dcb_setapp(struct net_device *dev, struct dcb_app *app)
{
	return IS_ENABLED(CONFIG_DCB) ? dcb_setapp(dev, app) : -EOPNOTSUPP;
}
