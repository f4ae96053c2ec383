// SPDX-License-Identifier: GPL-2.0

//! Sets up the event queues on MSI-X or, failing that, on INTx.

use super::{
    dispatch::Dispatcher,
    eq::{EqCounts, EqSize, EventQueue, Found},
    router::{Router, Routers},
};
use crate::{
    device::{
        adapter::Adapter,
        chip::Mapping,
        commands::{EventMode, Undo},
        failure::{failure, Outcome},
        resources::spare_bytes,
    },
    hw::event,
    kernel_ext::{
        host,
        io::Uncached,
        irq::{Handler, Interrupt, Irq, Vectors},
    },
};
use kernel::{
    fmt,
    irq::{IrqReturn, ThreadedIrqReturn},
    pci::IrqType,
    prelude::*,
    str::CString,
    sync::{atomic::Relaxed, Arc},
};

const ASYNCHRONOUS_DEPTH: u32 = 256;
/// An event queue names its vector in 8 bits, and no card has more than this.
const MAX_VECTORS: u32 = 128;

/// The register that lowers INTx.
///
/// It stays in reach until the reset. These chips ignore the INTx-disable bit, so a last event
/// would otherwise hold a shared line high.
struct IntxLine {
    register: Mapping<Uncached>,
    pin: u8,
}

impl IntxLine {
    fn lower(&self) {
        let word = if self.pin < 32 { 4 } else { 0 };
        self.register.write32(word, 1 << (self.pin % 32));
    }
}

/// Serves an MSI-X vector that has one queue.
struct OwnVector(Arc<EventQueue>);

impl Handler for OwnVector {
    #[inline(always)]
    fn handle(&self, interrupt: Interrupt<'_>) -> ThreadedIrqReturn {
        match self.0.as_arc_borrow().serve(interrupt) {
            Found::MoreThanBudget => ThreadedIrqReturn::WakeThread,
            Found::Events | Found::Nothing => ThreadedIrqReturn::Handled,
        }
    }

    /// Goes on with a long burst.
    fn handle_threaded(&self) -> IrqReturn {
        EventQueue::drain(core::slice::from_ref(&self.0));
        IrqReturn::Handled
    }
}

/// Serves INTx, or the only vector that a card has got.
struct SharedVector {
    line: Option<IntxLine>,
    queues: KVec<Arc<EventQueue>>,
}

impl Handler for SharedVector {
    fn handle(&self, interrupt: Interrupt<'_>) -> ThreadedIrqReturn {
        self.line.iter().for_each(IntxLine::lower);
        let mut most = Found::Nothing;
        for queue in &self.queues {
            most = most.max(queue.as_arc_borrow().serve(interrupt));
        }
        match most {
            Found::MoreThanBudget => ThreadedIrqReturn::WakeThread,
            // Only INTx is shared with other devices.
            Found::Nothing if self.line.is_some() => ThreadedIrqReturn::None,
            _ => ThreadedIrqReturn::Handled,
        }
    }

    fn handle_threaded(&self) -> IrqReturn {
        EventQueue::drain(&self.queues);
        IrqReturn::Handled
    }
}

enum Attached {
    Own(Irq<OwnVector>),
    Shared(Irq<SharedVector>),
}

impl Attached {
    fn number(&self) -> u32 {
        match self {
            Self::Own(irq) => irq.number(),
            Self::Shared(irq) => irq.number(),
        }
    }
}

/// Working event queues. While they exist, commands complete by event.
pub(in crate::device) struct Interrupts {
    // In the order of teardown.
    _event_mode: EventMode,
    _routing: Undo,
    irqs: KVec<Attached>,
    /// The asynchronous queue, and then the completion queues.
    queues: KVec<Arc<EventQueue>>,
    vectors: Arc<Vectors>,
}

impl Interrupts {
    /// Aims at one vector for asynchronous events and one for each CPU, within `max_msix_vectors`.
    pub(in crate::device) fn new(
        adapter: &Adapter,
        dispatcher: &Arc<Dispatcher>,
        max_msix_vectors: u32,
    ) -> Outcome<Self> {
        let function = &adapter.commands.chip().function()?;
        let wanted = (host::online_cpus() + 1)
            .min(adapter.facts.eq_numbers.len() as u32)
            .min(MAX_VECTORS)
            .min(max_msix_vectors);
        let wanted = affordable_vectors(adapter, wanted)?;

        if let Some(Ok(vectors)) =
            (wanted > 0).then(|| Vectors::new(function, IrqType::MsiX, wanted))
        {
            match Self::on_vectors(adapter, dispatcher, vectors) {
                Err(failure) if failure.error() == ETIMEDOUT => {
                    dev_warn!(function, "MSI-X interrupts do not arrive, trying INTx\n");
                }
                outcome => return outcome,
            }
        }
        let vectors = Vectors::new(function, IrqType::Intx, 1)
            .map_err(|error| failure!(error, "neither MSI-X nor INTx is available"))?;
        Self::on_vectors(adapter, dispatcher, vectors)
    }

    fn on_vectors(
        adapter: &Adapter,
        dispatcher: &Arc<Dispatcher>,
        vectors: Arc<Vectors>,
    ) -> Outcome<Self> {
        let Adapter {
            facts, commands, ..
        } = adapter;
        let first = facts.eq_numbers.start;
        let last_vector = vectors.count() - 1;

        // A single vector serves both kinds of queue.
        let mut routers = KVec::new();
        for index in 1..=last_vector.max(1) {
            let router = Router::for_completions(first + index, facts.profile.log_cqs)?;
            routers.push(router, GFP_KERNEL)?;
        }
        let mut queues = KVec::new();
        let size = EqSize::new(facts.profile.eqe_format, ASYNCHRONOUS_DEPTH);
        let router = Router::asynchronous(first, &routers)?;
        let queue = EventQueue::new(adapter, dispatcher, router, 0, size)?;
        queues.push(queue, GFP_KERNEL)?;
        for (router, index) in routers.into_iter().zip(1..) {
            let (vector, size) = (last_vector.min(index), completion_size(adapter));
            let queue = EventQueue::new(adapter, dispatcher, router, vector, size)?;
            queues.push(queue, GFP_KERNEL)?;
        }

        let mut irqs = KVec::new();
        for vector in 0..=last_vector {
            irqs.push(attach(adapter, &vectors, vector, &queues)?, GFP_KERNEL)?;
        }

        let kinds = event::asynchronous_kinds(&facts.capabilities);
        let routing =
            commands.execute_guarded(event::route(kinds, first), event::unroute(kinds, first))?;
        EventQueue::drain(&queues);

        let depth = 1 << facts.firmware.log_max_commands();
        let has_event = || queues.iter().any(|queue| queue.has_event());
        Ok(Self {
            _event_mode: commands.use_events(depth, has_event)?,
            _routing: routing,
            irqs,
            queues,
            vectors,
        })
    }

    pub(in crate::device) fn routers(&self) -> Result<Routers> {
        let mut routers = self.queues.iter().map(|queue| queue.router.clone());
        let asynchronous = routers.next().ok_or(ENODEV)?;
        let mut completions = KVec::new();
        routers.try_for_each(|router| completions.push(router, GFP_KERNEL))?;
        let mut interrupts = KVec::new();
        for queue in self.queues.iter().skip(1) {
            let irq = self.irqs.get(queue.vector as usize).ok_or(ENODEV)?;
            interrupts.push(irq.number(), GFP_KERNEL)?;
        }
        Ok(Routers {
            asynchronous,
            completions,
            interrupts,
        })
    }

    pub(in crate::device) fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "queue kind vector events interrupts deferred")?;
        for (index, queue) in self.queues.iter().enumerate() {
            let kind = if index == 0 { "async" } else { "completion" };
            let EqCounts {
                events,
                interrupts,
                deferred,
            } = &queue.counts;
            let [events, interrupts, deferred] =
                [events, interrupts, deferred].map(|count| count.load(Relaxed));
            writeln!(
                f,
                "{} {kind} {} {events} {interrupts} {deferred}",
                queue.router.eq, queue.vector
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for Interrupts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.vectors.is_intx(), self.vectors.count()) {
            (true, _) => write!(f, "INTx"),
            (false, 1) => write!(f, "1 MSI-X vector"),
            (false, count) => write!(f, "{count} MSI-X vectors"),
        }
    }
}

/// Every CQ may be on one vector, and an armed CQ sends one event at most.
fn completion_size(adapter: &Adapter) -> EqSize {
    EqSize::new(
        adapter.facts.profile.eqe_format,
        adapter.facts.limits.max_cqs,
    )
}

/// As many of the `wanted` vectors as the host can spare rings for.
fn affordable_vectors(adapter: &Adapter, wanted: u32) -> Outcome<u32> {
    let size = completion_size(adapter);
    let rings = u32::try_from(spare_bytes() / size.bytes().max(1)).unwrap_or(u32::MAX);
    if rings == 0 {
        return Err(size.no_room(ENOMEM));
    }
    let vectors = wanted.min(rings.saturating_add(1));
    if vectors < wanted {
        dev_warn!(
            adapter.commands.chip().pci(),
            "using {} of {} vectors, since each needs {} MiB; lower log_num_cq for more\n",
            vectors,
            wanted,
            size.bytes() >> 20
        );
    }
    Ok(vectors)
}

fn attach(
    adapter: &Adapter,
    vectors: &Arc<Vectors>,
    vector: u32,
    queues: &[Arc<EventQueue>],
) -> Outcome<Attached> {
    let (chip, facts) = (adapter.commands.chip(), &adapter.facts);
    let mut handler = SharedVector {
        line: None,
        queues: KVec::new(),
    };
    for queue in queues.iter().filter(|queue| queue.vector == vector) {
        handler.queues.push(queue.clone(), GFP_KERNEL)?;
    }
    if vectors.is_intx() {
        handler.line = Some(IntxLine {
            register: chip.map_past_gate("clear-interrupt", facts.firmware.clear_interrupt())?,
            pin: facts.board.interrupt_pin(),
        });
    }
    // Where a vector has both kinds of queue, the last is the one for completions.
    let cqs = handler.queues.last().ok_or(ENODEV)?.router.cqs.clone();

    // Owners' scripts look for `mlx4_core`'s names, or for ours.
    let address = chip.pci().as_ref().name();
    let theirs = match vector {
        _ if vectors.is_intx() => CString::try_from_fmt(fmt!("mlx4_core@pci:{}", address)),
        0 => CString::try_from_fmt(fmt!("mlx4-async@pci:{}", address)),
        _ => CString::try_from_fmt(fmt!("mlx4-{}@{}", vector, address)),
    }?;
    let name = CString::try_from_fmt(fmt!("{}+rust_hca-{}@pci:{}", &*theirs, vector, address))?;
    if let Some(cpu) = vector.checked_sub(1) {
        vectors.spread(vector, cpu)?;
    }
    Ok(match (&handler.line, &*handler.queues) {
        (None, [queue]) => Attached::Own(Irq::new(
            vectors,
            vector,
            name,
            &cqs,
            OwnVector(queue.clone()),
        )?),
        _ => Attached::Shared(Irq::new(vectors, vector, name, &cqs, handler)?),
    })
}
