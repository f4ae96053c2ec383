// SPDX-License-Identifier: GPL-2.0

//! The callbacks of `ethtool -n` and `-N`. What the table of the others says holds for them too.

use super::callbacks::values;
use crate::kernel_ext::{
    bindings,
    net::{filter::Filter, operations::Registered, Operations},
};
use core::ptr;
use kernel::{error::from_result, prelude::*};

pub(super) extern "C" fn get_rxnfc<T: Operations>(
    raw: *mut bindings::net_device,
    query: *mut bindings::ethtool_rxnfc,
    locations: *mut u32,
) -> c_int {
    // SAFETY: As for every callback. `locations` is null or has room for `rule_cnt`, and may lie
    // right behind the query. The count shares its union with another number.
    from_result(|| unsafe {
        let (driver, count) = (
            Registered::<T>::driver_of(raw),
            &raw mut (*query).__bindgen_anon_1.rule_cnt,
        );
        match (*query).cmd {
            bindings::ETHTOOL_GRXCLSRLCNT => *count = driver.filter_locations(&mut [])?,
            bindings::ETHTOOL_GRXCLSRLALL => {
                let room = values(locations, *count);
                let present = driver.filter_locations(room)?;
                if present as usize > room.len() {
                    return Err(EMSGSIZE);
                }
                (*count, (*query).data) = (present, T::FILTERS.into());
            }
            bindings::ETHTOOL_GRXCLSRULE => {
                let Filter(bytes) = driver.filter((*query).fs.location)?;
                ptr::write((&raw mut (*query).fs).cast(), bytes);
            }
            _ => return Err(EOPNOTSUPP),
        }
        Ok(0)
    })
}

pub(super) extern "C" fn set_rxnfc<T: Operations>(
    raw: *mut bindings::net_device,
    request: *mut bindings::ethtool_rxnfc,
) -> c_int {
    // SAFETY: As for every callback. The core has written all bytes of the request.
    unsafe {
        let Registered { driver, device, .. } = Registered::<T>::of(raw);
        let filter = Filter(ptr::read((&raw const (*request).fs).cast()));
        let result = match (*request).cmd {
            bindings::ETHTOOL_SRXCLSRLINS => driver.add_filter(filter),
            bindings::ETHTOOL_SRXCLSRLDEL => driver.remove_filter(filter.location()),
            _ => Err(EOPNOTSUPP.into()),
        };
        device.answer(result, ptr::null_mut())
    }
}
