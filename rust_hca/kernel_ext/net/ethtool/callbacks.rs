// SPDX-License-Identifier: GPL-2.0

//! `ethtool_ops`.

use super::{
    filters, strings::write_text, CableKind, Channels, Coalesce, LinkSettings, Pause, Rings,
    RssFunction, RSS_KEY_SIZE,
};
use crate::kernel_ext::{
    bindings::{self, kernel_ethtool_coalesce, kernel_ethtool_ringparam},
    net::{operations::Registered, Operations, Refusal},
};
use core::{marker::PhantomData, ptr, slice};
use kernel::{error::from_result, prelude::*};

type Raw = *mut bindings::net_device;
type Extack = *mut bindings::netlink_ext_ack;

const TOEPLITZ: u8 = 1 << bindings::ETH_RSS_HASH_TOP_BIT;
const XOR: u8 = 1 << bindings::ETH_RSS_HASH_XOR_BIT;

/// # Safety
///
/// `start` is null, or the caller's alone for `count` initialised values.
pub(super) unsafe fn values<'a, V>(start: *mut V, count: u32) -> &'a mut [V] {
    match start.is_null() {
        true => &mut [],
        // SAFETY: By the contract.
        false => unsafe { slice::from_raw_parts_mut(start, count as usize) },
    }
}

/// Only the core calls these, for a device of a [`Registration<T>`](super::super::Registration).
/// Whatever an argument points to is initialised, and is the callback's alone.
pub(in crate::kernel_ext::net) struct Callbacks<T>(PhantomData<T>);

impl<T: Operations> Callbacks<T> {
    pub(in crate::kernel_ext::net) const TABLE: bindings::ethtool_ops = bindings::ethtool_ops {
        supported_coalesce_params: bindings::COALESCE_PARAMETERS,
        #[cfg(not(lacks_ethtool_op_needs_rtnl))]
        op_needs_rtnl: bindings::ETHTOOL_OPS_UNDER_RTNL,
        get_link: Some(bindings::ethtool_op_get_link),
        get_drvinfo: Some(Self::get_drvinfo),
        get_ts_info: Some(Self::get_ts_info),
        get_msglevel: Some(Self::get_msglevel),
        set_msglevel: Some(Self::set_msglevel),
        get_link_ksettings: Some(Self::get_link_ksettings),
        set_link_ksettings: Some(Self::set_link_ksettings),
        get_ringparam: Some(Self::get_ringparam),
        set_ringparam: Some(Self::set_ringparam),
        get_channels: Some(Self::get_channels),
        set_channels: Some(Self::set_channels),
        get_rx_ring_count: Some(Self::get_rx_ring_count),
        get_rxnfc: Some(filters::get_rxnfc::<T>),
        set_rxnfc: Some(filters::set_rxnfc::<T>),
        get_rxfh_key_size: Some(Self::get_rxfh_key_size),
        get_rxfh_indir_size: Some(Self::get_rxfh_indir_size),
        get_rxfh: Some(Self::get_rxfh),
        set_rxfh: Some(Self::set_rxfh),
        get_priv_flags: Some(Self::get_priv_flags),
        set_priv_flags: Some(Self::set_priv_flags),
        get_tunable: Some(Self::get_tunable),
        set_tunable: Some(Self::set_tunable),
        get_coalesce: Some(Self::get_coalesce),
        set_coalesce: Some(Self::set_coalesce),
        get_pauseparam: Some(Self::get_pauseparam),
        set_pauseparam: Some(Self::set_pauseparam),
        get_sset_count: Some(Self::get_sset_count),
        get_strings: Some(Self::get_strings),
        get_ethtool_stats: Some(Self::get_ethtool_stats),
        get_pause_stats: Some(Self::get_pause_stats),
        get_eth_mac_stats: Some(Self::get_eth_mac_stats),
        get_rmon_stats: Some(Self::get_rmon_stats),
        self_test: Some(Self::self_test),
        get_module_info: Some(Self::get_module_info),
        get_module_eeprom: Some(Self::get_module_eeprom),
        set_phys_id: Some(Self::set_phys_id),
        get_wol: Some(Self::get_wol),
        set_wol: Some(Self::set_wol),
        // SAFETY: The rest are numbers and optional functions.
        ..unsafe { core::mem::zeroed() }
    };

    /// Ends with an empty one.
    const SIZE_RANGES: [bindings::ethtool_rmon_hist_range; 10] = {
        let mut ranges = [bindings::ethtool_rmon_hist_range { low: 0, high: 0 }; 10];
        let mut index = 0;
        while index < T::FRAME_SIZES.len() {
            ranges[index].high = T::FRAME_SIZES[index];
            if index > 0 {
                ranges[index].low = T::FRAME_SIZES[index - 1] + 1;
            }
            index += 1;
        }
        ranges
    };

    extern "C" fn get_drvinfo(raw: Raw, info: *mut bindings::ethtool_drvinfo) {
        // SAFETY: As for every callback.
        let (Registered { driver, device, .. }, info) =
            unsafe { (Registered::<T>::of(raw), &mut *info) };
        let function = device.allocation().function();
        write_text(&mut info.bus_info, fmt!("{}", function.device().name()));
        driver.describe(|[name, version, firmware]| {
            write_text(&mut info.driver, name);
            write_text(&mut info.version, version);
            write_text(&mut info.fw_version, firmware);
        });
    }

    extern "C" fn get_ts_info(raw: Raw, info: *mut bindings::kernel_ethtool_ts_info) -> c_int {
        const OFF_AND_ON: u32 = 0b11;
        // SAFETY: As for every callback.
        let (driver, info) = unsafe { (Registered::<T>::driver_of(raw), &mut *info) };
        info.so_timestamping = bindings::SOF_TIMESTAMPING_TX_SOFTWARE;
        if let Some(index) = driver.clock_index() {
            info.so_timestamping |= bindings::SOF_TIMESTAMPING_TX_HARDWARE
                | bindings::SOF_TIMESTAMPING_RX_HARDWARE
                | bindings::SOF_TIMESTAMPING_RAW_HARDWARE;
            (info.tx_types, info.rx_filters) = (OFF_AND_ON, OFF_AND_ON);
            info.phc_index = index as c_int;
        }
        0
    }

    extern "C" fn get_msglevel(raw: Raw) -> u32 {
        // SAFETY: As for every callback.
        unsafe { Registered::<T>::driver_of(raw) }.message_level(None)
    }

    extern "C" fn set_msglevel(raw: Raw, level: u32) {
        // SAFETY: As for every callback.
        unsafe { Registered::<T>::driver_of(raw) }.message_level(Some(level));
    }

    extern "C" fn get_link_ksettings(
        raw: Raw,
        settings: *mut bindings::ethtool_link_ksettings,
    ) -> c_int {
        // SAFETY: As for every callback.
        let (driver, settings) = unsafe { (Registered::<T>::driver_of(raw), &mut *settings) };
        from_result(|| {
            driver
                .link_settings()
                .map(|link| link.store(settings))
                .map(|()| 0)
        })
    }

    extern "C" fn set_link_ksettings(
        raw: Raw,
        settings: *const bindings::ethtool_link_ksettings,
    ) -> c_int {
        // SAFETY: As for every callback, and this one runs under both locks.
        unsafe {
            let (driver, device) = Registered::<T>::locked(raw);
            let result = match LinkSettings::load(&*settings) {
                Some(wanted) => driver.set_link_settings(&device, &wanted),
                None => Refusal::because(EINVAL, c"Half duplex is not supported"),
            };
            device.answer(result, ptr::null_mut())
        }
    }

    extern "C" fn get_ringparam(
        raw: Raw,
        rings: *mut Rings,
        _: *mut kernel_ethtool_ringparam,
        _: Extack,
    ) {
        // SAFETY: As for every callback.
        unsafe { Registered::<T>::driver_of(raw).rings(&mut *rings) };
    }

    extern "C" fn set_ringparam(
        raw: Raw,
        rings: *mut Rings,
        _: *mut kernel_ethtool_ringparam,
        extack: Extack,
    ) -> c_int {
        // SAFETY: As for every callback, and this one runs under both locks.
        unsafe {
            let (driver, device) = Registered::<T>::locked(raw);
            device.answer(driver.set_rings(&device, &*rings), extack)
        }
    }

    extern "C" fn get_channels(raw: Raw, channels: *mut Channels) {
        // SAFETY: As for every callback.
        unsafe { Registered::<T>::driver_of(raw).channels(&mut *channels) };
    }

    /// The core means to check this, but gives `get_rxfh` no size for the table that it goes by.
    fn check_table(driver: &T, has_own_table: bool, queues: u32) -> Result<(), Refusal> {
        let size = if has_own_table {
            driver.rss_table_size()
        } else {
            0
        };
        let mut table = KVec::from_elem(0, size as usize, GFP_KERNEL)?;
        driver.rss(&mut table);
        match table.iter().all(|queue| *queue < queues) {
            true => Ok(()),
            false => Refusal::because(EINVAL, c"The RSS table that has been set needs more queues"),
        }
    }

    extern "C" fn set_channels(raw: Raw, channels: *mut Channels) -> c_int {
        // SAFETY: As for every callback, and this one runs under both locks.
        unsafe {
            let (driver, device) = Registered::<T>::locked(raw);
            let has_own_table = bindings::netif_is_rxfh_configured(raw);
            let result = Self::check_table(driver, has_own_table, (*channels).rx_count)
                .and_then(|()| driver.set_channels(&device, &*channels));
            device.answer(result, ptr::null_mut())
        }
    }

    extern "C" fn get_rx_ring_count(raw: Raw) -> u32 {
        // SAFETY: This runs under the instance lock, which covers the count.
        unsafe { (*raw).real_num_rx_queues }
    }

    extern "C" fn get_rxfh_key_size(_: Raw) -> u32 {
        RSS_KEY_SIZE as u32
    }

    extern "C" fn get_rxfh_indir_size(raw: Raw) -> u32 {
        // SAFETY: As for every callback.
        unsafe { Registered::<T>::driver_of(raw) }.rss_table_size()
    }

    extern "C" fn get_rxfh(raw: Raw, rss: *mut bindings::ethtool_rxfh_param) -> c_int {
        // SAFETY: As for every callback. The table and the key are null or have their stated sizes.
        unsafe {
            let present =
                Registered::<T>::driver_of(raw).rss(values((*rss).indir, (*rss).indir_size));
            let key = values((*rss).key, (*rss).key_size);
            key.iter_mut()
                .zip(present.key)
                .for_each(|(byte, value)| *byte = value);
            (*rss).hfunc = match present.function {
                RssFunction::Toeplitz => TOEPLITZ,
                RssFunction::Xor => XOR,
            };
        }
        0
    }

    extern "C" fn set_rxfh(
        raw: Raw,
        rss: *mut bindings::ethtool_rxfh_param,
        extack: Extack,
    ) -> c_int {
        // SAFETY: As in `get_rxfh`, and this runs under both locks.
        unsafe {
            let (driver, device) = Registered::<T>::locked(raw);
            let mut wanted = driver.rss(&mut []);
            wanted.key = *values((*rss).key, (*rss).key_size)
                .first_chunk()
                .unwrap_or(&wanted.key);
            let function = match (*rss).hfunc {
                0 => Ok(wanted.function),
                TOEPLITZ => Ok(RssFunction::Toeplitz),
                XOR => Ok(RssFunction::Xor),
                _ => Refusal::because(EINVAL, c"The hash functions are toeplitz and xor"),
            };
            let result = function.and_then(|function| {
                wanted.function = function;
                driver.set_rss(&device, wanted, values((*rss).indir, (*rss).indir_size))
            });
            device.answer(result, extack)
        }
    }

    extern "C" fn get_priv_flags(raw: Raw) -> u32 {
        // SAFETY: As for every callback.
        unsafe { Registered::<T>::driver_of(raw) }.private_flags()
    }

    extern "C" fn set_priv_flags(raw: Raw, flags: u32) -> c_int {
        // SAFETY: As for every callback.
        unsafe {
            Self::answer(raw, ptr::null_mut(), |driver| {
                driver.set_private_flags(flags)
            })
        }
    }

    /// # Safety
    ///
    /// The arguments are those of one of these callbacks.
    unsafe fn answer(
        raw: Raw,
        extack: Extack,
        change: impl FnOnce(&T) -> Result<(), Refusal>,
    ) -> c_int {
        // SAFETY: By the contract.
        unsafe {
            let this = Registered::<T>::of(raw);
            this.device.answer(change(&this.driver), extack)
        }
    }

    extern "C" fn get_tunable(
        raw: Raw,
        tunable: *const bindings::ethtool_tunable,
        value: *mut c_void,
    ) -> c_int {
        // SAFETY: As for every callback. The core has checked that this tunable's value is a `u32`.
        unsafe {
            if (*tunable).id != bindings::tunable_id_ETHTOOL_TX_COPYBREAK {
                return EOPNOTSUPP.to_errno();
            }
            value
                .cast::<u32>()
                .write(Registered::<T>::driver_of(raw).copy_limit());
        }
        0
    }

    extern "C" fn set_tunable(
        raw: Raw,
        tunable: *const bindings::ethtool_tunable,
        value: *const c_void,
    ) -> c_int {
        // SAFETY: As in `get_tunable`.
        unsafe {
            if (*tunable).id != bindings::tunable_id_ETHTOOL_TX_COPYBREAK {
                return EOPNOTSUPP.to_errno();
            }
            Self::answer(raw, ptr::null_mut(), |driver| {
                driver.set_copy_limit(value.cast::<u32>().read())
            })
        }
    }

    extern "C" fn get_coalesce(
        raw: Raw,
        coalesce: *mut Coalesce,
        _: *mut kernel_ethtool_coalesce,
        _: Extack,
    ) -> c_int {
        // SAFETY: As for every callback.
        unsafe { Registered::<T>::driver_of(raw).coalesce(&mut *coalesce) };
        0
    }

    extern "C" fn set_coalesce(
        raw: Raw,
        coalesce: *mut Coalesce,
        _: *mut kernel_ethtool_coalesce,
        extack: Extack,
    ) -> c_int {
        // SAFETY: As for every callback.
        unsafe { Self::answer(raw, extack, |driver| driver.set_coalesce(&*coalesce)) }
    }

    extern "C" fn get_pauseparam(raw: Raw, pause: *mut Pause) {
        // SAFETY: As for every callback.
        unsafe { Registered::<T>::driver_of(raw).pause(&mut *pause) };
    }

    extern "C" fn set_pauseparam(raw: Raw, pause: *mut Pause) -> c_int {
        // SAFETY: As for every callback.
        unsafe { Self::answer(raw, ptr::null_mut(), |driver| driver.set_pause(&*pause)) }
    }

    extern "C" fn get_sset_count(raw: Raw, set: c_int) -> c_int {
        // SAFETY: As for every callback.
        let this = unsafe { Registered::<T>::of(raw) };
        from_result(|| this.device.string_counts().count(&this.driver, set as u32))
    }

    extern "C" fn get_strings(raw: Raw, set: u32, names: *mut u8) {
        // SAFETY: As for every callback. The core has sized the buffer by `get_sset_count`, and has
        // held the instance lock since.
        unsafe {
            let this = Registered::<T>::of(raw);
            this.device.string_counts().write(&this.driver, set, names);
        }
    }

    extern "C" fn get_ethtool_stats(
        raw: Raw,
        request: *mut bindings::ethtool_stats,
        data: *mut u64,
    ) {
        // SAFETY: As for every callback. The request has the number of values.
        let (driver, data) = unsafe {
            (
                Registered::<T>::driver_of(raw),
                values(data, (*request).n_stats),
            )
        };
        let mut places = data.iter_mut();
        driver.statistics(true, &mut |_, value| {
            places.next().into_iter().for_each(|place| *place = value)
        });
    }

    extern "C" fn get_pause_stats(raw: Raw, stats: *mut bindings::ethtool_pause_stats) {
        // SAFETY: As for every callback. Both sides of the union are the same numbers.
        let (driver, stats) = unsafe {
            (
                Registered::<T>::driver_of(raw),
                &mut (*stats).__bindgen_anon_1.stats,
            )
        };
        let [received, sent] = driver.standard_counters().pauses;
        stats.rx_pause_frames = received.unwrap_or(stats.rx_pause_frames);
        stats.tx_pause_frames = sent.unwrap_or(stats.tx_pause_frames);
    }

    extern "C" fn get_eth_mac_stats(raw: Raw, stats: *mut bindings::ethtool_eth_mac_stats) {
        // SAFETY: As in `get_pause_stats`.
        let (driver, stats) = unsafe {
            (
                Registered::<T>::driver_of(raw),
                &mut (*stats).__bindgen_anon_1.stats,
            )
        };
        let counters = driver.standard_counters();
        [stats.FramesReceivedOK, stats.FramesTransmittedOK] = counters.frames;
        [stats.OctetsReceivedOK, stats.OctetsTransmittedOK] = counters.octets;
        [
            stats.MulticastFramesReceivedOK,
            stats.MulticastFramesXmittedOK,
        ] = counters.multicasts;
        [
            stats.BroadcastFramesReceivedOK,
            stats.BroadcastFramesXmittedOK,
        ] = counters.broadcasts;
        stats.FrameCheckSequenceErrors = counters.bad_fcs;
        stats.InRangeLengthErrors = counters.wrong_length_field;
        stats.OutOfRangeLengthField = counters.length_field_out_of_range;
        stats.FrameTooLongErrors = counters.too_long;
    }

    extern "C" fn get_rmon_stats(
        raw: Raw,
        stats: *mut bindings::ethtool_rmon_stats,
        ranges: *mut *const bindings::ethtool_rmon_hist_range,
    ) {
        // SAFETY: As in `get_pause_stats`. The ranges are static.
        let (driver, stats) = unsafe {
            *ranges = const { &Self::SIZE_RANGES }.as_ptr();
            (
                Registered::<T>::driver_of(raw),
                &mut (*stats).__bindgen_anon_1.stats,
            )
        };
        let counters = driver.standard_counters();
        (stats.undersize_pkts, stats.oversize_pkts) = (counters.undersize, counters.oversize);
        (stats.fragments, stats.jabbers) = (counters.fragments, counters.jabbers);
        let [received, sent] = counters.by_size;
        stats.hist[..received.len()].copy_from_slice(&received);
        stats.hist_tx[..sent.len()].copy_from_slice(&sent);
    }

    extern "C" fn self_test(raw: Raw, test: *mut bindings::ethtool_test, data: *mut u64) {
        // SAFETY: As for every callback, and this one runs under both locks. The request has the
        // number of results.
        let ((driver, device), test, results) = unsafe {
            (
                Registered::<T>::locked(raw),
                &mut *test,
                values(data, (*test).len),
            )
        };
        let is_offline = test.flags & bindings::ethtool_test_flags_ETH_TEST_FL_OFFLINE != 0;
        for (index, result) in results.iter_mut().enumerate() {
            if !driver.self_test(&device, index, is_offline) {
                *result = 1;
                test.flags |= bindings::ethtool_test_flags_ETH_TEST_FL_FAILED;
            }
        }
    }

    extern "C" fn get_module_info(raw: Raw, info: *mut bindings::ethtool_modinfo) -> c_int {
        // SAFETY: As for every callback.
        let (driver, info) = unsafe { (Registered::<T>::driver_of(raw), &mut *info) };
        from_result(|| {
            (info.type_, info.eeprom_len) = match driver.cable_kind()? {
                CableKind::Sff8472 => (
                    bindings::ETH_MODULE_SFF_8472,
                    bindings::ETH_MODULE_SFF_8472_LEN,
                ),
                CableKind::Sff8436 => (
                    bindings::ETH_MODULE_SFF_8436,
                    bindings::ETH_MODULE_SFF_8436_MAX_LEN,
                ),
                CableKind::Sff8636 => (
                    bindings::ETH_MODULE_SFF_8636,
                    bindings::ETH_MODULE_SFF_8636_MAX_LEN,
                ),
            };
            Ok(0)
        })
    }

    extern "C" fn get_module_eeprom(
        raw: Raw,
        request: *mut bindings::ethtool_eeprom,
        data: *mut u8,
    ) -> c_int {
        // SAFETY: As for every callback, but that the data, of the request's length, may not be
        // initialised before this does so.
        from_result(|| unsafe {
            data.write_bytes(0, (*request).len as usize);
            let bytes = values(data, (*request).len);
            Registered::<T>::driver_of(raw)
                .read_cable((*request).offset, bytes)
                .map(|()| 0)
        })
    }

    extern "C" fn set_phys_id(raw: Raw, state: bindings::ethtool_phys_id_state) -> c_int {
        // SAFETY: As for every callback.
        let driver = unsafe { Registered::<T>::driver_of(raw) };
        // The answer of 0 says that the device blinks by itself, so no other state follows.
        let on = state == bindings::ethtool_phys_id_state_ETHTOOL_ID_ACTIVE;
        from_result(|| driver.blink(on).map(|()| 0))
    }

    extern "C" fn get_wol(raw: Raw, wol: *mut bindings::ethtool_wolinfo) {
        // SAFETY: As for every callback.
        let (driver, wol) = unsafe { (Registered::<T>::driver_of(raw), &mut *wol) };
        let wakes = driver.wakes_on_magic();
        wol.supported = u32::from(wakes.is_some()) * bindings::WAKE_MAGIC;
        wol.wolopts = u32::from(wakes == Some(true)) * bindings::WAKE_MAGIC;
    }

    extern "C" fn set_wol(raw: Raw, wol: *mut bindings::ethtool_wolinfo) -> c_int {
        // SAFETY: As for every callback.
        let (driver, options) = unsafe { (Registered::<T>::driver_of(raw), (*wol).wolopts) };
        // The core has refused the options that `get_wol` does not name.
        from_result(|| driver.set_wake_on_magic(options != 0).map(|()| 0))
    }
}
