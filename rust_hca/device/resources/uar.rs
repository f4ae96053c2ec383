// SPDX-License-Identifier: GPL-2.0

//! User access regions: the pages through which the kernel and each context ring doorbells.
//!
//! BAR 2 holds the UARs and then, at the same index, a BlueFlame page for each. A host page that
//! is larger than the card's covers several UARs, of which only the first is used.

use super::{
    bookkeeping::number_pool::{Numbering, Reuse},
    numbers::SharedPool,
};
use crate::{
    device::{
        chip::{Chip, Claim, Mapping},
        failure::{failure, Outcome},
        settings::BlueFlameUse,
    },
    hw::{
        capabilities::Capabilities,
        registers::{Location, EQ_DOORBELL_UARS, HW_PAGE_SHIFT, HW_PAGE_SIZE, UAR_BAR},
    },
    kernel_ext::{
        io::{BarRange, Uncached, WriteCombining},
        ordering::wmb,
        revoker::{ReadSide, UntilRevoked},
    },
};
use kernel::{
    page::{PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        new_spinlock_irq, Arc, SpinLockIrq,
    },
};

const UARS_PER_PAGE: u32 = 1 << (PAGE_SHIFT as u32 - HW_PAGE_SHIFT);
/// The most BlueFlame registers that the kernel's sends are spread over.
const KERNEL_REGISTERS: usize = 8;

/// The registers of a BlueFlame page. Each has two halves, which are used in turn.
#[derive(Clone, Copy)]
pub(crate) struct BlueFlame {
    pub(crate) register_size: u32,
    pub(crate) registers_per_page: u32,
}

pub(in crate::device) struct UarAllocator {
    pages: SharedPool,
    free_pages: Atomic<u32>,
    /// The size of the UAR part of the BAR.
    size: u64,
    pub(in crate::device) blueflame: Option<BlueFlame>,
    chip: Arc<Chip>,
}

impl UarAllocator {
    pub(in crate::device) fn new(
        chip: &Arc<Chip>,
        capabilities: &Capabilities,
    ) -> Outcome<Arc<Self>> {
        let log_size = u32::from(capabilities.log_uar_megabytes()) + 20;
        let size = 1 << log_size;
        let bar_size = chip.pci().resource_len(UAR_BAR)?;
        if size > bar_size {
            return Err(failure!(
                ENODEV,
                "firmware reports {size} bytes of UARs, and BAR {UAR_BAR} has {bar_size}"
            ));
        }

        // Uncached BlueFlame is slower than a doorbell.
        let usable =
            capabilities.blueflame() && 2 * size <= bar_size && WriteCombining::is_available();
        let blueflame = usable.then(|| {
            let log_register = u32::from(capabilities.log_blueflame_register_size());
            // Old firmware reports more registers than a page holds.
            let log_count = u32::from(capabilities.log_blueflame_registers_per_page());
            BlueFlame {
                register_size: 1 << log_register,
                registers_per_page: 1 << log_count.min(HW_PAGE_SHIFT - log_register),
            }
        });

        let index_bits = log_size - PAGE_SHIFT as u32;
        let first = EQ_DOORBELL_UARS.div_ceil(UARS_PER_PAGE);
        let pages = SharedPool::new(Numbering {
            index_bits,
            number_bits: index_bits,
            first,
            reuse: Reuse::Late,
        })?;
        let allocator = Self {
            pages,
            free_pages: Atomic::new((1u32 << index_bits).saturating_sub(first)),
            size,
            blueflame,
            chip: chip.clone(),
        };
        Ok(Arc::new(allocator, GFP_KERNEL)?)
    }

    /// Whether a page can go to something that also works without. 64 KiB pages are few.
    pub(super) fn has_spare_pages(&self) -> bool {
        #[doc(alias = "MLX4_NUM_RESERVED_UARS")]
        const KEPT_FOR_PROGRAMS: u32 = 8;
        self.free_pages.load(Relaxed) > KEPT_FOR_PROGRAMS
    }
}

/// The exclusive use of one host page of UARs.
struct UarPage {
    uars: Arc<UarAllocator>,
    index: u32,
}

impl UarPage {
    fn allocate(uars: &Arc<UarAllocator>) -> Result<Self> {
        let index = uars.pages.allocate()?;
        uars.free_pages.fetch_sub(1, Relaxed);
        Ok(Self {
            index,
            uars: uars.clone(),
        })
    }

    fn uar_index(&self) -> u32 {
        self.index * UARS_PER_PAGE
    }

    fn doorbells(&self, size: usize) -> Location {
        Location {
            bar: UAR_BAR,
            offset: u64::from(self.index) << PAGE_SHIFT,
            size,
        }
    }

    fn blueflame(&self, size: usize) -> Location {
        let mut location = self.doorbells(size);
        location.offset += self.uars.size;
        location
    }
}

impl Drop for UarPage {
    fn drop(&mut self) {
        self.uars.free_pages.add(1, Relaxed);
        self.uars.pages.release(self.index);
    }
}

/// A user context's UAR, with the ranges that its process may map.
///
/// Only the process's mappings going can revoke those, so unbinding waits for this value.
pub(crate) struct Uar {
    doorbells: Claim<Uncached>,
    blueflame: Option<Claim<WriteCombining>>,
    page: UarPage,
}

impl Uar {
    pub(in crate::device) fn allocate(uars: &Arc<UarAllocator>) -> Result<Self> {
        let page = UarPage::allocate(uars)?;
        let chip = &uars.chip;
        let blueflame = |_| chip.claim("user-blueflame", page.blueflame(PAGE_SIZE));
        Ok(Self {
            doorbells: chip.claim("user-uar", page.doorbells(PAGE_SIZE))?,
            blueflame: uars.blueflame.map(blueflame).transpose()?,
            page,
        })
    }

    /// The number by which contexts name it.
    pub(crate) fn index(&self) -> u32 {
        self.page.uar_index()
    }

    pub(crate) fn doorbell_page(&self) -> &BarRange<Uncached> {
        &self.doorbells
    }

    pub(crate) fn blueflame_page(&self) -> Option<&BarRange<WriteCombining>> {
        self.blueflame.as_deref()
    }
}

struct KernelBlueFlame {
    page: UntilRevoked<Mapping<WriteCombining, HW_PAGE_SIZE>>,
    geometry: BlueFlame,
    /// For each register, whether its second half is next.
    halves: Pin<KBox<[SpinLockIrq<bool>; KERNEL_REGISTERS]>>,
}

/// A UAR of kernel queues. All but Ethernet's send rings share one. Writes to a dead card are dropped.
pub(in crate::device) struct KernelUar {
    doorbells: UntilRevoked<Mapping<Uncached, HW_PAGE_SIZE>>,
    blueflame: Option<KernelBlueFlame>,
    pub(in crate::device) blueflame_use: BlueFlameUse,
    page: UarPage,
}

impl KernelUar {
    pub(in crate::device) fn new(
        uars: &Arc<UarAllocator>,
        blueflame_use: BlueFlameUse,
    ) -> Outcome<Arc<Self>> {
        let page = UarPage::allocate(uars)?;
        let chip = &uars.chip;
        let doorbells = chip.map("kernel-uar", page.doorbells(HW_PAGE_SIZE))?;
        let blueflame = match uars.blueflame {
            Some(geometry) if blueflame_use != BlueFlameUse::Never => {
                let halves = pin_init::pin_init_array_from_fn(|_| new_spinlock_irq!(false));
                Some(KernelBlueFlame {
                    page: chip.map("kernel-blueflame", page.blueflame(HW_PAGE_SIZE))?,
                    geometry,
                    halves: KBox::pin_init(halves, GFP_KERNEL)?,
                })
            }
            _ => None,
        };
        let uar = Self {
            doorbells,
            blueflame,
            blueflame_use,
            page,
        };
        Ok(Arc::new(uar, GFP_KERNEL)?)
    }

    /// The number by which contexts name it.
    pub(in crate::device) fn index(&self) -> u32 {
        self.page.uar_index()
    }

    /// Rings a doorbell, after all earlier writes to memory.
    #[inline(always)]
    pub(in crate::device) fn ring(&self, reading: ReadSide<'_>, offset: usize, value: u32) {
        if let Some(doorbells) = self.doorbells.get(reading) {
            doorbells.write32(offset, value);
        }
    }

    /// Rings a doorbell in one 64-bit write. The caller orders it after its writes to memory.
    /// Returns false if the write has been dropped.
    #[inline(always)]
    pub(in crate::device) fn write64(
        &self,
        reading: ReadSide<'_>,
        offset: usize,
        value: u64,
    ) -> bool {
        let doorbells = self.doorbells.get(reading);
        doorbells
            .inspect(|page| page.write64_relaxed(offset, value))
            .is_some()
    }

    /// For those who have divided its registers among themselves.
    #[inline]
    pub(super) fn blueflame_page<'a>(
        &'a self,
        reading: ReadSide<'a>,
    ) -> Option<&'a Mapping<WriteCombining, HW_PAGE_SIZE>> {
        self.blueflame.as_ref()?.page.get(reading)
    }

    /// The largest work request that [`Self::blueflame_send`] takes: zero if it takes none.
    #[inline]
    pub(in crate::device) fn blueflame_size(&self) -> usize {
        let half = |blueflame: &KernelBlueFlame| blueflame.geometry.register_size as usize / 2;
        self.blueflame.as_ref().map_or(0, half)
    }

    /// Writes a work request of QP `qp` to the card, in place of a doorbell.
    ///
    /// `words` is whole 64-byte lines. Returns false, and writes nothing, if it is too long.
    pub(in crate::device) fn blueflame_send(
        &self,
        reading: ReadSide<'_>,
        qp: u32,
        words: &[u64],
    ) -> bool {
        let half_size = self.blueflame_size();
        let Some(blueflame) = self
            .blueflame
            .as_ref()
            .filter(|_| size_of_val(words) <= half_size)
        else {
            return false;
        };
        let registers = KERNEL_REGISTERS.min(blueflame.geometry.registers_per_page as usize);
        let register = qp as usize & (registers - 1);

        let mut second_half = blueflame.halves[register].lock();
        let offset = (2 * register + usize::from(*second_half)) * half_size;
        *second_half = !*second_half;
        // The card may still fetch the request from the ring, so it must be there first.
        wmb();
        let written = blueflame
            .page
            .get(reading)
            .map(|page| page.copy(offset, words));
        // Unlocking does not flush write-combining buffers, and the next CPU's would overtake ours.
        wmb();
        !matches!(written, Some(Err(_)))
    }
}
