// SPDX-License-Identifier: GPL-2.0

//! The InfiniBand device, on the mlx4 user ABI.
//!
//! An object is a struct of guards, whose field order is its teardown order: the card lets go,
//! events stop finding it, its memory is freed, and its number is released last.
//!
//! `Documentation/verbs.rst` has the lock order and the rules for write order.

#![forbid(unsafe_code)]

mod abi;
mod address;
mod attributes;
mod context;
mod cq;
mod domain;
mod events;
mod flush;
mod mad;
mod memory;
mod mr;
mod port;
mod qp;
mod srq;
mod sysfs;

use crate::{
    device::{Card, Subscription},
    kernel_ext::{
        rdma::{
            self,
            device::{DeviceInit, DriverId},
            events::DeviceHandle,
        },
        work::{Handle, Worker},
    },
};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

/// The InfiniBand device of one running card.
struct Hca {
    card: Arc<Card>,
    events: DeviceHandle,
    routes: events::Routes,
    flusher: Handle<flush::Flusher>,
    /// The node's description, as last set.
    description: Pin<KBox<Mutex<[u8; 64]>>>,
}

/// A card's InfiniBand device, for as long as it is registered.
pub(crate) struct Registration {
    // Consumers need events and flushes while they are being removed.
    _device: rdma::RegisteredDevice<Hca>,
    _events: Subscription,
    _flusher: Worker<flush::Flusher>,
}

/// Offers `card` to the kernel's consumers and to user programs, as `mlx4_N`.
pub(crate) fn register(module: &'static ThisModule, card: Arc<Card>) -> Result<Registration> {
    let flusher = flush::Flusher::start()?;
    let hca = Arc::new(
        Hca {
            events: DeviceHandle::new()?,
            routes: events::Routes::new(card.limits())?,
            flusher: flusher.clone(),
            description: KBox::pin_init(new_mutex!(card.identity().description), GFP_KERNEL)?,
            card: card.clone(),
        },
        GFP_KERNEL,
    )?;
    let subscription = Card::subscribe(&card, hca.clone());

    let capabilities = card.capabilities();
    let init = DeviceInit {
        driver: DriverId::Mlx4,
        abi_version: abi::version(card.limits()),
        node_guid: card.identity().node_guid,
        description: card.identity().description,
        ports: card.port_count().try_into()?,
        completion_vectors: card.completion_vectors().try_into()?,
        local_dma_lkey: capabilities.reserved_lkey(),
    };
    let mut builder = rdma::Builder::new(module, card.function(), &init, hca.events.clone(), hca)?
        .ports()
        .management()
        .identity_files()
        .counters(capabilities.port_diagnostics())
        .contexts()
        .protection_domains()
        .memory_regions()
        .address_handles()
        .completion_queues()
        .shared_receive_queues()
        .queue_pairs()
        .multicast();
    if capabilities.xrc() {
        builder = builder.xrc_domains();
    }
    if capabilities.memory_windows() || capabilities.type_2_windows() {
        builder = builder.memory_windows();
    }

    Ok(Registration {
        _device: builder.register(c"mlx4_")?,
        _events: subscription,
        _flusher: flusher,
    })
}
