// SPDX-License-Identifier: GPL-2.0

static bool is_vxlan_for_port(const struct sk_buff *skb, u16 port)
{
	u8 inner;

	if (!port || ip_hdr(skb)->version != 4 || ip_hdr(skb)->protocol != IPPROTO_UDP ||
	    udp_hdr(skb)->dest != htons(port))
		return false;
	inner = inner_ip_hdr(skb)->version == 4 ? inner_ip_hdr(skb)->protocol :
						  inner_ipv6_hdr(skb)->nexthdr;
	return inner == IPPROTO_TCP || inner == IPPROTO_UDP;
}

/* Of tunnels, leaves the device only TCP and UDP in VXLAN over IPv4, to the one port. */
static noinline netdev_features_t check_tags_and_tunnel(struct sk_buff *skb, u16 vxlan_port,
							netdev_features_t features)
{
	features = vlan_features_check(skb, features);
	if (!skb->encapsulation || skb->ip_summed != CHECKSUM_PARTIAL)
		return features;
	if (!is_vxlan_for_port(skb, vxlan_port))
		return features & ~(NETIF_F_CSUM_MASK | NETIF_F_GSO_MASK);
	return vxlan_features_check(skb, features);
}

static __always_inline bool has_headers_within(const struct sk_buff *skb, unsigned int limit)
{
	unsigned int headers = tcp_all_headers(skb);

	return likely(headers <= limit) && likely(headers <= skb_headlen(skb));
}

netdev_features_t rust_hca_helper_features_check(struct sk_buff *skb, u16 vxlan_port,
						 netdev_features_t features,
						 unsigned int max_tso_headers)
{
	if (skb_is_gso(skb) && skb_is_gso_tcp(skb) &&
	    unlikely(!has_headers_within(skb, max_tso_headers)))
		features &= ~(NETIF_F_TSO | NETIF_F_TSO6);
	/* A second tag is always in the frame. */
	if (unlikely(eth_type_vlan(skb->protocol) || skb->encapsulation))
		return check_tags_and_tunnel(skb, vxlan_port, features);
	return features;
}

bool rust_hca_helper_skb_is_tunnelled(const struct sk_buff *skb)
{
	return skb->encapsulation;
}

void rust_hca_helper_skb_set_inner_verified(struct sk_buff *skb)
{
	skb->csum_level = 1;
}

u16 rust_hca_helper_udp_tunnel_nic_first_port(struct net_device *dev, unsigned int table)
{
	struct udp_tunnel_info tunnel;

	udp_tunnel_nic_get_port(dev, table, 0, &tunnel);
	return ntohs(tunnel.port);
}
