// SPDX-License-Identifier: GPL-2.0

//! Sets up the event queues on MSI-X or, failing that, on INTx.

use super::{queue::EventQueue, Dispatcher, EventSink};
use crate::{
    device::{
        channel::{EventMode, Undo},
        failure::{failure, Outcome},
        hca::Hca,
        regions::Mapping,
    },
    hw::event,
    kernel_ext::{
        host,
        io::Uncached,
        irq::{Irq, Vectors},
    },
};
use kernel::{
    fmt,
    irq::{Handler, IrqReturn},
    pci::IrqType,
    prelude::*,
    str::CString,
    sync::Arc,
};

const ASYNCHRONOUS_DEPTH: u32 = 256;
/// An event queue names its vector in 8 bits, and no card has more than this.
const MAX_VECTORS: u32 = 128;

/// The register that lowers INTx.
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

/// Serves the queues of one vector.
struct VectorHandler {
    line: Option<IntxLine>,
    queues: KVec<Arc<EventQueue>>,
    dispatcher: Arc<Dispatcher>,
}

impl Handler for VectorHandler {
    fn handle(&self) -> IrqReturn {
        let found = self.dispatcher.channel().if_open(|| {
            self.line.iter().for_each(IntxLine::lower);
            let drain = |found, queue: &Arc<EventQueue>| queue.drain(&self.dispatcher) | found;
            self.queues.iter().fold(false, drain)
        });
        // Only INTx is shared with other devices.
        if self.line.is_none() || found == Some(true) {
            IrqReturn::Handled
        } else {
            IrqReturn::None
        }
    }
}

/// Working event queues. While they exist, commands complete by event.
pub(in crate::device) struct Interrupts {
    // In the order of teardown.
    _event_mode: EventMode,
    _routing: Undo,
    _irqs: KVec<Irq<VectorHandler>>,
    /// The asynchronous queue, and then the completion queues.
    queues: KVec<Arc<EventQueue>>,
    vectors: Arc<Vectors>,
}

impl Interrupts {
    /// Aims at one vector for asynchronous events and one for each CPU, within `max_msix_vectors`.
    pub(in crate::device) fn new(
        hca: &Arc<Hca>,
        dispatcher: &Arc<Dispatcher>,
        max_msix_vectors: u32,
    ) -> Outcome<Self> {
        let function = hca.channel.function();
        let wanted = (host::online_cpus() + 1)
            .min(hca.eq_numbers.len() as u32)
            .min(MAX_VECTORS)
            .min(max_msix_vectors);

        if let Some(Ok(vectors)) =
            (wanted > 0).then(|| Vectors::new(function, IrqType::MsiX, wanted))
        {
            match Self::on_vectors(hca, dispatcher, vectors) {
                Err(failure) if failure.error() == ETIMEDOUT => {
                    dev_warn!(function, "MSI-X interrupts do not arrive, trying INTx\n");
                }
                outcome => return outcome,
            }
        }
        let vectors = Vectors::new(function, IrqType::Intx, 1)
            .map_err(|error| failure!(error, "neither MSI-X nor INTx is available"))?;
        Self::on_vectors(hca, dispatcher, vectors)
    }

    fn on_vectors(
        hca: &Arc<Hca>,
        dispatcher: &Arc<Dispatcher>,
        vectors: Arc<Vectors>,
    ) -> Outcome<Self> {
        let channel = &hca.channel;
        let first = hca.eq_numbers.start;
        let last_vector = vectors.count() - 1;

        let mut queues = KVec::new();
        queues.push(
            EventQueue::new(hca, first, 0, ASYNCHRONOUS_DEPTH)?,
            GFP_KERNEL,
        )?;
        // A single vector serves both kinds of queue. An armed CQ sends one event at most.
        for index in 1..=last_vector.max(1) {
            let queue = EventQueue::new(
                hca,
                first + index,
                index.min(last_vector),
                hca.limits.max_cqs,
            )?;
            queues.push(queue, GFP_KERNEL)?;
        }

        let mut irqs = KVec::new();
        for vector in 0..=last_vector {
            irqs.push(
                attach(hca, dispatcher, &vectors, vector, &queues)?,
                GFP_KERNEL,
            )?;
        }

        let kinds = event::asynchronous_kinds(&hca.capabilities);
        let routing =
            channel.execute_guarded(event::route(kinds, first), event::unroute(kinds, first))?;
        for queue in &queues {
            queue.drain(dispatcher);
        }

        Ok(Self {
            _event_mode: channel.use_events(1 << hca.firmware.log_max_commands())?,
            _routing: routing,
            _irqs: irqs,
            queues,
            vectors,
        })
    }

    /// The numbers of the queues that take completion events.
    pub(in crate::device) fn completion_queues(&self) -> impl ExactSizeIterator<Item = u32> + '_ {
        self.queues.iter().skip(1).map(|queue| queue.number)
    }

    /// On return, the sink before is no longer in use.
    pub(in crate::device) fn set_sink(&self, sink: Option<&Arc<dyn EventSink>>) {
        for queue in &self.queues {
            queue.set_sink(sink.cloned());
        }
    }

    pub(in crate::device) fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "queue kind vector events interrupts")?;
        for (index, queue) in self.queues.iter().enumerate() {
            let kind = if index == 0 { "async" } else { "completion" };
            let (events, interrupts) = queue.counts();
            writeln!(
                f,
                "{} {kind} {} {events} {interrupts}",
                queue.number, queue.vector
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

fn attach(
    hca: &Hca,
    dispatcher: &Arc<Dispatcher>,
    vectors: &Arc<Vectors>,
    vector: u32,
    queues: &[Arc<EventQueue>],
) -> Outcome<Irq<VectorHandler>> {
    let mut handler = VectorHandler {
        line: None,
        queues: KVec::new(),
        dispatcher: dispatcher.clone(),
    };
    for queue in queues.iter().filter(|queue| queue.vector == vector) {
        handler.queues.push(queue.clone(), GFP_KERNEL)?;
    }
    if vectors.is_intx() {
        handler.line = Some(IntxLine {
            register: hca
                .channel
                .regions()
                .map("clear-interrupt", hca.firmware.clear_interrupt())?,
            pin: hca.adapter.interrupt_pin(),
        });
    }

    let address = hca.channel.function().device().name();
    let name = CString::try_from_fmt(fmt!("rust_hca-{}@pci:{}", vector, address))?;
    let irq = Irq::new(vectors, vector, name, handler)?;
    if let Some(cpu) = vector.checked_sub(1) {
        irq.spread(cpu);
    }
    Ok(irq)
}
