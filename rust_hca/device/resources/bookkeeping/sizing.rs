// SPDX-License-Identifier: GPL-2.0

//! How large the translation table and the link table are.

/// The card addresses translation entries with 31 bits.
pub(crate) const LOG_MAX_MTT_ENTRIES: u32 = 31;

/// The shape of the translation table. Everything about segments derives from here.
#[derive(Clone, Copy)]
pub(crate) struct MttGeometry {
    pub(crate) log_segments: u32,
    pub(crate) log_segment_entries: u32,
}

impl MttGeometry {
    /// 2^`log_segments` segments, or as many as the card can address.
    pub(crate) fn fixed(log_segments: u32, log_segment_entries: u32) -> Self {
        Self {
            log_segments: log_segments.min(LOG_MAX_MTT_ENTRIES - log_segment_entries),
            log_segment_entries,
        }
    }

    /// A table that maps twice the host's RAM, and has at least 2^`log_floor` segments.
    pub(crate) fn for_ram(ram_pages: u64, log_floor: u32, log_segment_entries: u32) -> Self {
        let log_segments = (ceil_log2(ram_pages) + 1).saturating_sub(log_segment_entries);
        Self::fixed(log_segments.max(log_floor), log_segment_entries)
    }

    pub(crate) fn log_entries(self) -> u32 {
        self.log_segments + self.log_segment_entries
    }

    /// The segments that hold firmware's `entries`. Firmware writes those and the driver writes
    /// the rest, so they end on a cache line, which holds `line_entries` entries.
    pub(crate) fn reserved_segments(self, entries: u32, line_entries: u32) -> u32 {
        let segment = 1 << self.log_segment_entries;
        entries.next_multiple_of(line_entries.max(segment)) / segment
    }

    /// The order of the smallest block of segments that holds `pages` entries.
    pub(crate) fn order_for(self, pages: u64) -> u32 {
        ceil_log2(pages).saturating_sub(self.log_segment_entries)
    }
}

fn ceil_log2(value: u64) -> u32 {
    u64::BITS - value.saturating_sub(1).leading_zeros()
}

/// What the size of a link table depends on.
#[derive(Clone, Copy)]
pub(crate) struct LinkDemand {
    pub(crate) in_sram: bool,
    pub(crate) qps: u32,
    pub(crate) functions: u16,
    pub(crate) service_levels: u8,
    pub(crate) page_size: u32,
    /// How many entries the table can hold.
    pub(crate) window: u32,
}

impl LinkDemand {
    /// The pages to chain. An error carries the minimum, which the window cannot hold.
    pub(crate) fn pages(&self) -> Result<u32, u64> {
        const DOORBELL_SIZE: u64 = 8;

        let functions = u64::from(self.functions.max(1));
        let queues = u64::from(self.service_levels.max(1)) * functions;
        let for_doorbells =
            (u64::from(self.qps) * functions * DOORBELL_SIZE).div_ceil(self.page_size.into());
        let (minimum, wanted) = if self.in_sram {
            let minimum = 2 * queues + 2;
            (minimum, for_doorbells + minimum)
        } else {
            (4 * queues + 2, for_doorbells)
        };

        if minimum > self.window.into() {
            return Err(minimum);
        }
        Ok(wanted.clamp(minimum, self.window.into()) as u32)
    }
}
