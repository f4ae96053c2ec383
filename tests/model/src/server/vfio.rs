// SPDX-License-Identifier: MIT OR Apache-2.0

//! One card as a vfio-user device.

use super::Shared;
use crate::pci::{HostMemory, Interrupts, Region, CONFIG_SIZE, DOORBELLS_SIZE, REGISTERS_SIZE};
use crate::profile::Profile;
use std::collections::hash_map::{Entry, HashMap};
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use vfio_bindings::bindings::vfio;
use vfio_user::{DmaMapFlags, DmaUnmapFlags, IrqInfo, Server, ServerBackend, ServerRegion};
use vm_memory::{FileOffset, MmapRegion};

struct Backend<'a> {
    shared: &'a Shared,
    card: usize,
    /// By device and inode. An IOMMU maps single pages of one file, far too often to `mmap` each.
    files: HashMap<(u64, u64), HostMemory>,
}

fn region(index: u32) -> io::Result<Region> {
    match index {
        vfio::VFIO_PCI_BAR0_REGION_INDEX => Ok(Region::Registers),
        vfio::VFIO_PCI_BAR2_REGION_INDEX => Ok(Region::Doorbells),
        vfio::VFIO_PCI_CONFIG_REGION_INDEX => Ok(Region::Config),
        _ => Err(io::ErrorKind::InvalidInput.into()),
    }
}

fn describe_region(index: u32) -> ServerRegion {
    let size = match region(index) {
        Ok(Region::Registers) => REGISTERS_SIZE,
        Ok(Region::Doorbells) => DOORBELLS_SIZE,
        Ok(Region::Config) => CONFIG_SIZE as u64,
        Err(_) => 0,
    };
    let flags = if size > 0 {
        vfio::VFIO_REGION_INFO_FLAG_READ | vfio::VFIO_REGION_INFO_FLAG_WRITE
    } else {
        0
    };
    let argsz = size_of::<vfio::vfio_region_info>() as u32;
    ServerRegion {
        region_info: vfio::vfio_region_info {
            argsz,
            flags,
            index,
            size,
            ..Default::default()
        },
        sparse_areas: Vec::new(),
        mmap_fd: None,
    }
}

fn describe_interrupt(index: u32, profile: &Profile) -> IrqInfo {
    let (count, flags) = match index {
        vfio::VFIO_PCI_INTX_IRQ_INDEX => (
            1,
            vfio::VFIO_IRQ_INFO_MASKABLE | vfio::VFIO_IRQ_INFO_AUTOMASKED,
        ),
        vfio::VFIO_PCI_MSIX_IRQ_INDEX => (profile.msix_vectors.into(), 0),
        // The card never signals it, but QEMU warns when it is missing.
        vfio::VFIO_PCI_ERR_IRQ_INDEX => (1, 0),
        _ => (0, 0),
    };
    IrqInfo {
        index,
        count,
        flags: flags | vfio::VFIO_IRQ_INFO_EVENTFD,
    }
}

/// Serves one client after another. A card that loses its client loses its power.
pub(super) fn serve(listener: UnixListener, shared: &Shared, card: usize, profile: &Profile) {
    let interrupts = (0..vfio::VFIO_PCI_NUM_IRQS).map(|index| describe_interrupt(index, profile));
    let regions = (0..vfio::VFIO_PCI_NUM_REGIONS).map(describe_region);
    let server = Server::from_owned_fd(
        listener.into(),
        true,
        interrupts.collect(),
        regions.collect(),
    );
    loop {
        let result = server.run(&mut Backend {
            shared,
            card,
            files: HashMap::new(),
        });
        shared.with(|fabric| {
            fabric.reset(card);
            fabric.unmap(card, 0, u64::MAX);
            fabric.wire_interrupts(card, |interrupts| *interrupts = Interrupts::default());
        });
        if let Err(error @ vfio_user::Error::SocketAccept(_)) = result {
            return eprintln!("hca-model: card {card}: {error}");
        }
    }
}

impl Backend<'_> {
    fn memory_of(&mut self, file: File) -> io::Result<HostMemory> {
        let metadata = file.metadata()?;
        Ok(Arc::clone(
            match self.files.entry((metadata.dev(), metadata.ino())) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let memory =
                        MmapRegion::from_file(FileOffset::new(file, 0), metadata.len() as usize);
                    new.insert(Arc::new(memory.map_err(io::Error::other)?))
                }
            },
        ))
    }
}

impl ServerBackend for Backend<'_> {
    fn region_read(&mut self, index: u32, offset: u64, data: &mut [u8]) -> io::Result<()> {
        let region = region(index)?;
        self.shared
            .with(|fabric| fabric.read(self.card, region, offset, data));
        Ok(())
    }

    fn region_write(&mut self, index: u32, offset: u64, data: &[u8]) -> io::Result<()> {
        let region = region(index)?;
        self.shared
            .with(|fabric| fabric.write(self.card, region, offset, data));
        Ok(())
    }

    /// Ranges without a file are ROMs and other devices, which the card cannot reach.
    fn dma_map(
        &mut self,
        flags: DmaMapFlags,
        offset: u64,
        address: u64,
        size: u64,
        file: Option<File>,
    ) -> io::Result<()> {
        if let Some(file) = file {
            let (memory, writable) = (self.memory_of(file)?, flags.contains(DmaMapFlags::WRITE));
            self.shared
                .with(|fabric| fabric.map(self.card, address, size, memory, offset, writable));
        }
        Ok(())
    }

    fn dma_unmap(&mut self, flags: DmaUnmapFlags, address: u64, size: u64) -> io::Result<()> {
        // The kernel's VFIO header and the crate disagree on which bit means "everything".
        let everything =
            flags.bits() & (DmaUnmapFlags::UNMAP_ALL.bits() | vfio::VFIO_DMA_UNMAP_FLAG_ALL) != 0;
        let (address, size) = if everything {
            (0, u64::MAX)
        } else {
            (address, size)
        };
        self.shared
            .with(|fabric| fabric.unmap(self.card, address, size));
        Ok(())
    }

    fn reset(&mut self) -> io::Result<()> {
        self.shared.with(|fabric| fabric.reset(self.card));
        Ok(())
    }

    fn set_irqs(
        &mut self,
        index: u32,
        flags: u32,
        start: u32,
        count: u32,
        files: Vec<File>,
    ) -> io::Result<()> {
        let mut files = files.into_iter();
        let change = |interrupts: &mut Interrupts| match (
            index,
            flags & vfio::VFIO_IRQ_SET_ACTION_TYPE_MASK,
        ) {
            (vfio::VFIO_PCI_INTX_IRQ_INDEX, vfio::VFIO_IRQ_SET_ACTION_TRIGGER) => {
                interrupts.connect_line(files.next())
            }
            (vfio::VFIO_PCI_INTX_IRQ_INDEX, action) => {
                interrupts.mask_line(action == vfio::VFIO_IRQ_SET_ACTION_MASK)
            }
            (vfio::VFIO_PCI_MSIX_IRQ_INDEX, vfio::VFIO_IRQ_SET_ACTION_TRIGGER) if count == 0 => {
                interrupts.disconnect_vectors()
            }
            (vfio::VFIO_PCI_MSIX_IRQ_INDEX, vfio::VFIO_IRQ_SET_ACTION_TRIGGER) => {
                for vector in start..start.saturating_add(count).min(2048) {
                    interrupts.connect_vector(vector, files.next());
                }
            }
            _ => {}
        };
        self.shared
            .with(|fabric| fabric.wire_interrupts(self.card, change));
        Ok(())
    }
}
