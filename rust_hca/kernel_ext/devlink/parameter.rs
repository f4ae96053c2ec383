// SPDX-License-Identifier: GPL-2.0

//! The description of a parameter.

use crate::kernel_ext::bindings;
use kernel::prelude::*;

/// A parameter that takes effect with the next reload. To the driver, a flag is 0 or 1.
#[derive(Clone, Copy)]
pub(crate) struct Parameter {
    name: &'static CStr,
    generic_id: Option<u32>,
    is_flag: bool,
    is_runtime_too: bool,
}

impl Parameter {
    /// It can also be changed without a reload.
    pub(crate) const INTERNAL_ERROR_RESET: Self = Self {
        generic_id: Some(bindings::DEVLINK_PARAM_GENERIC_ID_INT_ERR_RESET),
        is_runtime_too: true,
        ..Self::flag(c"internal_error_reset")
    };

    /// The same.
    pub(crate) const REGION_SNAPSHOTS: Self = Self {
        generic_id: Some(bindings::DEVLINK_PARAM_GENERIC_ID_REGION_SNAPSHOT),
        is_runtime_too: true,
        ..Self::flag(c"region_snapshot_enable")
    };

    pub(crate) const MAX_MACS: Self = Self {
        generic_id: Some(bindings::DEVLINK_PARAM_GENERIC_ID_MAX_MACS),
        is_flag: false,
        ..Self::flag(c"max_macs")
    };

    /// One of the driver's own.
    pub(crate) const fn flag(name: &'static CStr) -> Self {
        Self {
            name,
            generic_id: None,
            is_flag: true,
            is_runtime_too: false,
        }
    }

    pub(super) fn is_runtime_too(&self) -> bool {
        self.is_runtime_too
    }

    /// For the one at `index` of the driver's list.
    pub(super) fn id(&self, index: usize) -> u32 {
        let own = bindings::DEVLINK_PARAM_GENERIC_ID_MAX + 1 + index as u32;
        self.generic_id.unwrap_or(own)
    }

    /// Without callbacks.
    pub(super) fn to_raw(self, index: usize) -> bindings::devlink_param {
        let runtime = c_ulong::from(self.is_runtime_too) << bindings::DEVLINK_PARAM_CMODE_RUNTIME;
        bindings::devlink_param {
            id: self.id(index),
            name: self.name.as_char_ptr(),
            generic: self.generic_id.is_some(),
            type_: match self.is_flag {
                true => bindings::DEVLINK_PARAM_TYPE_BOOL,
                false => bindings::DEVLINK_PARAM_TYPE_U32,
            },
            supported_cmodes: runtime | (1 << bindings::DEVLINK_PARAM_CMODE_DRIVERINIT),
            ..Default::default()
        }
    }

    /// # Safety
    ///
    /// `value` points to a value of this parameter.
    pub(super) unsafe fn read(&self, value: *const bindings::devlink_param_value) -> u32 {
        // SAFETY: The type selects the member.
        unsafe {
            match self.is_flag {
                true => (*value).vbool.into(),
                false => (*value).vu32,
            }
        }
    }

    pub(super) fn encode(&self, number: u32) -> bindings::devlink_param_value {
        let mut value = bindings::devlink_param_value::default();
        match self.is_flag {
            true => value.vbool = number != 0,
            false => value.vu32 = number,
        }
        value
    }
}
