// SPDX-License-Identifier: GPL-2.0

//! Where the 32 bytes of a CQE or an EQE lie in their ring.

use super::capabilities::Capabilities;

pub(crate) const CONTENT: usize = 32;
const WIDE: usize = 64;

#[derive(Clone, Copy)]
#[doc(alias("cqe_size", "eqe_size", "eqe_factor"))]
pub(crate) struct EntryFormat {
    stride: usize,
    /// Of the content, which is the second half of a wide entry and the start of any other.
    start: usize,
}

impl EntryFormat {
    pub(crate) const NARROW: Self = Self {
        stride: CONTENT,
        start: 0,
    };

    /// The formats of CQEs and of EQEs that come closest to a cache line for each entry.
    pub(crate) fn choose(caps: &Capabilities, cache_line: u32) -> (Self, Self) {
        let has_strides =
            caps.wide_cqes() && caps.wide_eqes() && caps.cqe_stride() && caps.eqe_stride();
        let format = |is_wide| {
            let (stride, start) = match cache_line {
                128 | 256 if has_strides => (cache_line as usize, 0),
                _ if is_wide => (WIDE, CONTENT),
                _ => (CONTENT, 0),
            };
            Self { stride, start }
        };
        (format(caps.wide_cqes()), format(caps.wide_eqes()))
    }

    pub(crate) fn stride(self) -> usize {
        self.stride
    }

    /// Where the content of entry `slot` starts. The ring checks the result.
    #[inline]
    pub(crate) fn offset(self, slot: usize) -> usize {
        slot.wrapping_mul(self.stride).wrapping_add(self.start)
    }

    pub(crate) fn is_wide(self) -> bool {
        self.stride == WIDE
    }

    /// The stride as INIT_HCA takes it, which is zero unless it exceeds a wide entry.
    pub(crate) fn log_stride(self) -> u32 {
        match self.stride {
            ..=WIDE => 0,
            stride => (stride / CONTENT).ilog2(),
        }
    }
}
