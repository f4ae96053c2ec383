// SPDX-License-Identifier: GPL-2.0

//! What `ethtool` asks of a device.

mod callbacks;
mod filters;
mod link;
mod strings;

pub(crate) use self::link::{link_mode, Connector, LinkModeSet, LinkSettings};
pub(super) use self::{callbacks::Callbacks, strings::StringCounts};

use super::{filter::Filter, Locked, Operations, Refusal};
use crate::kernel_ext::bindings;
use kernel::{fmt, prelude::*};

pub(crate) type Channels = bindings::ethtool_channels;
pub(crate) type Rings = bindings::ethtool_ringparam;
pub(crate) type Pause = bindings::ethtool_pauseparam;
/// The core allows changes to the time and the frames of each direction, to the frames that one
/// send interrupt completes, and to adaptive receiving with its lowest and highest time.
pub(crate) type Coalesce = bindings::ethtool_coalesce;

pub(crate) const RSS_KEY_SIZE: usize = 40;

/// The key that all devices of this host start with.
pub(crate) fn default_rss_key() -> [u8; RSS_KEY_SIZE] {
    let mut key = [0; RSS_KEY_SIZE];
    // SAFETY: The key has so many bytes, and the kernel's has more.
    unsafe { bindings::netdev_rss_key_fill(key.as_mut_ptr().cast(), RSS_KEY_SIZE) };
    key
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RssFunction {
    Toeplitz,
    Xor,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Rss {
    pub(crate) function: RssFunction,
    pub(crate) key: [u8; RSS_KEY_SIZE],
}

/// The standard by which a cable's EEPROM is laid out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CableKind {
    Sff8472,
    Sff8436,
    Sff8636,
}

/// IEEE 802.3's and RMON's counters, as `[received, sent]` where there are both.
pub(crate) struct StandardCounters {
    pub(crate) frames: [u64; 2],
    pub(crate) octets: [u64; 2],
    pub(crate) multicasts: [u64; 2],
    pub(crate) broadcasts: [u64; 2],
    /// `None` for a direction that is not paused as a whole.
    pub(crate) pauses: [Option<u64>; 2],
    /// By [`Ethtool::FRAME_SIZES`].
    pub(crate) by_size: [[u64; 9]; 2],
    pub(crate) bad_fcs: u64,
    pub(crate) wrong_length_field: u64,
    pub(crate) length_field_out_of_range: u64,
    pub(crate) too_long: u64,
    pub(crate) undersize: u64,
    pub(crate) oversize: u64,
    pub(crate) fragments: u64,
    pub(crate) jabbers: u64,
}

/// Takes a name and its value.
pub(crate) type Visitor<'a> = &'a mut dyn FnMut(fmt::Arguments<'_>, u64);

/// All of these may sleep, but for [`Self::clock_index`] and [`Self::describe`].
pub(crate) trait Ethtool {
    const PRIVATE_FLAGS: &'static [&'static str];
    /// The largest frame in each of [`StandardCounters::by_size`].
    const FRAME_SIZES: [u16; 9];
    /// How many locations there are for filters.
    const FILTERS: u32;

    /// Reports the driver's name, the driver's version and the firmware's version.
    fn describe(&self, report: impl FnOnce([fmt::Arguments<'_>; 3]));
    /// That of the PTP clock by which frames are timed, if there is one.
    fn clock_index(&self) -> Option<u32>;
    /// The kinds of message that are logged, which this changes if it is given any.
    fn message_level(&self, wanted: Option<u32>) -> u32;

    fn link_settings(&self) -> Result<LinkSettings>;
    fn set_link_settings(
        &self,
        device: &Locked<'_, Self>,
        wanted: &LinkSettings,
    ) -> Result<(), Refusal>
    where
        Self: Operations;

    fn rings(&self, rings: &mut Rings);
    fn set_rings(&self, device: &Locked<'_, Self>, wanted: &Rings) -> Result<(), Refusal>
    where
        Self: Operations;

    fn channels(&self, channels: &mut Channels);
    fn set_channels(&self, device: &Locked<'_, Self>, wanted: &Channels) -> Result<(), Refusal>
    where
        Self: Operations;

    fn rss_table_size(&self) -> u32;
    /// Also fills in `table`, which may be empty.
    fn rss(&self, table: &mut [u32]) -> Rss;
    /// `table` is empty if it is to stay.
    fn set_rss(&self, device: &Locked<'_, Self>, wanted: Rss, table: &[u32]) -> Result<(), Refusal>
    where
        Self: Operations;

    /// Lists as many as `room` holds, and returns the number of all.
    fn filter_locations(&self, room: &mut [u32]) -> Result<u32>;
    fn filter(&self, location: u32) -> Result<Filter>;
    /// It replaces any at its location.
    fn add_filter(&self, filter: Filter) -> Result<(), Refusal>;
    fn remove_filter(&self, location: u32) -> Result<(), Refusal>;

    fn private_flags(&self) -> u32;
    fn set_private_flags(&self, flags: u32) -> Result<(), Refusal>;
    /// The longest frame that is copied into its descriptor.
    fn copy_limit(&self) -> u32;
    fn set_copy_limit(&self, limit: u32) -> Result<(), Refusal>;
    fn coalesce(&self, coalesce: &mut Coalesce);
    fn set_coalesce(&self, wanted: &Coalesce) -> Result<(), Refusal>;
    fn pause(&self, pause: &mut Pause);
    fn set_pause(&self, wanted: &Pause) -> Result<(), Refusal>;

    /// With `is_fresh`, the values are wanted too. The names change only with a setting.
    fn statistics(&self, is_fresh: bool, visit: Visitor<'_>);
    fn standard_counters(&self) -> StandardCounters;

    fn self_tests(&self) -> &'static [&'static str];
    /// Whether test `index` passes. One that disturbs traffic is run only if `is_offline`.
    fn self_test(&self, device: &Locked<'_, Self>, index: usize, is_offline: bool) -> bool
    where
        Self: Operations;

    fn cable_kind(&self) -> Result<CableKind>;
    /// The EEPROM's pages and addresses follow each other, as its kind's standard orders them.
    fn read_cable(&self, offset: u32, bytes: &mut [u8]) -> Result;
    fn blink(&self, on: bool) -> Result;
    /// `None` if no packet can wake the host.
    fn wakes_on_magic(&self) -> Option<bool>;
    fn set_wake_on_magic(&self, wakes: bool) -> Result;
}
