// SPDX-License-Identifier: GPL-2.0

//! The receive filters of `ethtool -N`, for a device that compares a field whole or not at all.

use super::{Mac, Refusal};
use crate::kernel_ext::bindings::{self, ethtool_rx_flow_spec};
use kernel::prelude::*;

const VLAN_ID: u16 = 0xfff;

/// A source and a destination.
pub(crate) type Ends<T> = [Option<T>; 2];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Payload {
    /// With the protocol that the Ethernet header names.
    Any(Option<u16>),
    Ipv4(Ends<u32>),
    Tcp(Ends<u32>, Ends<u16>),
    Udp(Ends<u32>, Ends<u16>),
}

/// The frames that have these values, in the host's byte order.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Match {
    /// `None` is for those that come to the device anyway.
    pub(crate) destination: Option<Mac>,
    pub(crate) vlan: Option<u16>,
    pub(crate) payload: Payload,
}

/// A filter as its user wrote it. It is kept as bytes, since its padding goes back to the user too.
#[derive(Clone, Copy)]
pub(crate) struct Filter(pub(super) [u8; size_of::<ethtool_rx_flow_spec>()]);

fn exact<T: PartialEq + Default>(value: T, mask: T, whole: T) -> Result<Option<T>, Refusal> {
    match mask {
        _ if mask == whole => Ok(Some(value)),
        _ if mask == T::default() => Ok(None),
        _ => Refusal::because(EINVAL, c"A filter compares a field whole, or not at all"),
    }
}

fn address(value: u32, mask: u32) -> Result<Option<u32>, Refusal> {
    exact(u32::from_be(value), mask, u32::MAX)
}

fn number(value: u16, mask: u16) -> Result<Option<u16>, Refusal> {
    exact(u16::from_be(value), mask, u16::MAX)
}

fn only_if(is_supported: bool) -> Result<(), Refusal> {
    match is_supported {
        true => Ok(()),
        false => Refusal::because(
            EINVAL,
            c"A filter needs a destination MAC or IPv4, and can add a protocol or ports, and a VLAN id",
        ),
    }
}

impl Filter {
    fn spec(&self) -> ethtool_rx_flow_spec {
        // SAFETY: The sizes agree, and any bytes make such a structure.
        unsafe {
            self.0
                .as_ptr()
                .cast::<ethtool_rx_flow_spec>()
                .read_unaligned()
        }
    }

    /// Its name, and its rank among the others.
    pub(crate) fn location(&self) -> u32 {
        self.spec().location
    }

    /// The receive queue, which may not exist. `None` if the frames are to be dropped.
    pub(crate) fn queue(&self) -> Option<u64> {
        Some(self.spec().ring_cookie).filter(|queue| *queue != bindings::RX_CLS_FLOW_DISC as u64)
    }

    pub(crate) fn matching(&self) -> Result<Match, Refusal> {
        let spec = self.spec();
        let (mut destination, mut vlan) = (None, None);
        if spec.flow_type & bindings::FLOW_MAC_EXT != 0 {
            destination = exact(spec.h_ext.h_dest, spec.m_ext.h_dest, [0xff; 6])?;
            only_if(destination.is_some())?;
        }
        if spec.flow_type & bindings::FLOW_EXT != 0 {
            let [tag, mask] = [spec.h_ext.vlan_tci, spec.m_ext.vlan_tci].map(u16::from_be);
            only_if((spec.m_ext.vlan_etype, spec.m_ext.data) == (0, [0; 2]))?;
            only_if(mask == 0 || tag <= VLAN_ID)?;
            vlan = exact(tag, mask & VLAN_ID, VLAN_ID)?;
        }

        // SAFETY: The members of these unions are plain numbers.
        let ([link, link_mask], [ip, ip_mask], [value, mask]) = unsafe {
            let both = [spec.h_u, spec.m_u];
            (
                both.map(|fields| fields.ether_spec),
                both.map(|fields| fields.usr_ip4_spec),
                both.map(|fields| fields.tcp_ip4_spec),
            )
        };
        // Every kind for IPv4 starts with them.
        let hosts = || -> Result<_, Refusal> {
            Ok([
                address(value.ip4src, mask.ip4src)?,
                address(value.ip4dst, mask.ip4dst)?,
            ])
        };
        let ports = || -> Result<_, Refusal> {
            only_if(mask.tos == 0)?;
            Ok([
                number(value.psrc, mask.psrc)?,
                number(value.pdst, mask.pdst)?,
            ])
        };
        let payload = match spec.flow_type & !(bindings::FLOW_EXT | bindings::FLOW_MAC_EXT) {
            bindings::TCP_V4_FLOW => Payload::Tcp(hosts()?, ports()?),
            bindings::UDP_V4_FLOW => Payload::Udp(hosts()?, ports()?),
            bindings::IPV4_USER_FLOW => {
                only_if((ip_mask.l4_4_bytes, ip_mask.tos, ip_mask.proto) == (0, 0, 0))?;
                only_if(u32::from(ip.ip_ver) == bindings::ETH_RX_NFC_IP4 && hosts()? != [None; 2])?;
                Payload::Ipv4(hosts()?)
            }
            kind => {
                only_if(kind == bindings::ETHER_FLOW)?;
                only_if((link_mask.h_source, link_mask.h_dest) == ([0; 6], [0xff; 6]))?;
                destination = Some(link.h_dest);
                Payload::Any(number(link.h_proto, link_mask.h_proto)?)
            }
        };
        Ok(Match {
            destination,
            vlan,
            payload,
        })
    }
}
