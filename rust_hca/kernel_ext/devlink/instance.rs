// SPDX-License-Identifier: GPL-2.0

//! The memory of an instance and of its ports, which lasts as long as anything points to it.

use crate::kernel_ext::{bindings, pci::Function};
use core::ptr::NonNull;
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
    types::Opaque,
};

#[derive(Clone, Copy, PartialEq)]
enum PortState {
    Absent,
    Free,
    /// A [`Port`] exists.
    Taken,
}

/// The callbacks of an instance. Each finds its driver through [`driver_slot`].
pub(super) struct Tables {
    pub(super) instance: &'static bindings::devlink_ops,
    pub(super) port: &'static bindings::devlink_port_ops,
    pub(super) reporter: &'static bindings::devlink_health_reporter_ops,
}

/// # Invariants
///
/// `raw` is an instance, whose private area is one pointer. `reporter` is its reporter.
/// Port `n + 1` is registered, in `ports[n]`, unless `states[n]` is `Absent`.
#[pin_data(PinnedDrop)]
struct Instance {
    raw: NonNull<bindings::devlink>,
    reporter: *mut bindings::devlink_health_reporter,
    port_operations: &'static bindings::devlink_port_ops,
    ports: KVec<Opaque<bindings::devlink_port>>,
    #[pin]
    states: Mutex<KVec<PortState>>,
    /// The instance names the function's driver.
    _function: Function,
}

// SAFETY: An instance may be used and freed on any thread.
unsafe impl Send for Instance {}
// SAFETY: As above.
unsafe impl Sync for Instance {}

impl Instance {
    /// `EBUSY` if one that should go is taken.
    ///
    /// # Safety
    ///
    /// The caller holds the instance's lock.
    unsafe fn set_port_count(&self, count: usize) -> Result {
        let mut states = self.states.lock();
        if states
            .iter()
            .skip(count)
            .any(|state| *state == PortState::Taken)
        {
            return Err(EBUSY);
        }
        for (index, (port, state)) in self.ports.iter().zip(states.iter_mut()).enumerate() {
            // SAFETY: The lock is held, the state says whether the port is registered, and its
            // memory stays in place. One that is free has no type.
            unsafe {
                match (*state, index < count) {
                    (PortState::Absent, true) => {
                        port.get().write_bytes(0, 1);
                        let (raw, number) = (self.raw.as_ptr(), index as u32 + 1);
                        to_result(bindings::devl_port_register_with_ops(
                            raw,
                            port.get(),
                            number,
                            self.port_operations,
                        ))?;
                        *state = PortState::Free;
                    }
                    (PortState::Free, false) => {
                        bindings::devl_port_unregister(port.get());
                        *state = PortState::Absent;
                    }
                    _ => (),
                }
            }
        }
        Ok(())
    }
}

#[pinned_drop]
impl PinnedDrop for Instance {
    fn drop(self: Pin<&mut Self>) {
        let raw = self.raw.as_ptr();
        // SAFETY: A `Registration` and each `Port` hold a reference, so none is left.
        unsafe {
            bindings::devl_lock(raw);
            let _ = self.set_port_count(0);
            bindings::devl_health_reporter_destroy(self.reporter);
            bindings::devl_unlock(raw);
            bindings::devlink_free(raw);
        }
    }
}

/// Where an instance keeps its registration, or null. It changes only under the instance's lock.
///
/// # Safety
///
/// `raw` is the instance of a [`Devlink`].
pub(super) unsafe fn driver_slot(raw: *mut bindings::devlink) -> *mut *const c_void {
    // SAFETY: By the contract.
    unsafe { bindings::devlink_priv(raw) }.cast()
}

/// An instance, before, during and after its [`Registration`](super::Registration).
///
/// Dropping the last handle or [`Port`] takes the instance's lock.
#[derive(Clone)]
pub(crate) struct Devlink(Arc<Instance>);

impl Devlink {
    pub(super) fn allocate(function: &Function, max_ports: usize, tables: Tables) -> Result<Self> {
        let mut ports = KVec::new();
        for _ in 0..max_ports {
            ports.push(Opaque::uninit(), GFP_KERNEL)?;
        }
        let states = KVec::from_elem(PortState::Absent, max_ports, GFP_KERNEL)?;
        let instance = try_pin_init!(Instance {
            ports,
            states <- new_mutex!(states, "Devlink::states"),
            port_operations: tables.port,
            _function: function.clone(),
            // SAFETY: The table is static, and the function has a driver.
            raw: unsafe {
                let (size, net) = (size_of::<*const c_void>(), &raw mut bindings::init_net);
                let raw = bindings::devlink_alloc_ns(tables.instance, size, net, function.raw_device());
                NonNull::new(raw).ok_or(ENOMEM)?
            },
            // SAFETY: The instance is new, so after a failure it is ours to free.
            reporter: unsafe {
                let raw = raw.as_ptr();
                bindings::devl_lock(raw);
                let reporter = bindings::devl_health_reporter_create(raw, tables.reporter, raw.cast());
                bindings::devl_unlock(raw);
                from_err_ptr(reporter).inspect_err(|_| bindings::devlink_free(raw))?
            },
        });
        Ok(Self(Arc::pin_init(instance, GFP_KERNEL)?))
    }

    pub(super) fn as_raw(&self) -> *mut bindings::devlink {
        self.0.raw.as_ptr()
    }

    pub(super) fn max_ports(&self) -> usize {
        self.0.ports.len()
    }

    /// As [`Instance::set_port_count`].
    ///
    /// # Safety
    ///
    /// The caller holds the instance's lock.
    pub(super) unsafe fn set_port_count(&self, count: usize) -> Result {
        // SAFETY: By the contract.
        unsafe { self.0.set_port_count(count) }
    }

    /// The port with that number, for one network or RDMA device at a time.
    pub(crate) fn take_port(&self, number: u8) -> Result<Port> {
        let index = usize::from(number).wrapping_sub(1);
        let mut states = self.0.states.lock();
        let state = states
            .get_mut(index)
            .filter(|state| **state == PortState::Free);
        *state.ok_or(EBUSY)? = PortState::Taken;
        Ok(Port {
            instance: self.0.clone(),
            index,
        })
    }

    /// Keeps a dump, and calls [`Operations::recover`](super::Operations::recover), unless the
    /// user has turned these off. Call it only while registered, and without any of the driver's locks.
    pub(crate) fn report_error(&self, what: &CStr) {
        // The core would not recover from an error that follows another.
        self.report_health(true);
        let automatic = NonNull::dangling().as_ptr();
        // SAFETY: The reporter is valid, and its callbacks only test the context for null.
        unsafe { bindings::devlink_health_report(self.0.reporter, what.as_char_ptr(), automatic) };
    }

    /// Sets the state without a dump or a recovery. Call it only while registered.
    pub(crate) fn report_health(&self, is_healthy: bool) {
        let state = match is_healthy {
            true => bindings::DEVLINK_HEALTH_REPORTER_STATE_HEALTHY,
            false => bindings::DEVLINK_HEALTH_REPORTER_STATE_ERROR,
        };
        // SAFETY: The reporter is valid.
        unsafe { bindings::devlink_health_reporter_state_update(self.0.reporter, state) };
    }
}

/// The right to give a port its type. It stays registered meanwhile.
pub(crate) struct Port {
    instance: Arc<Instance>,
    index: usize,
}

impl Port {
    /// Whoever gives it a type must clear that before this is dropped.
    pub(in crate::kernel_ext) fn as_raw(&self) -> *mut bindings::devlink_port {
        self.instance.ports[self.index].get()
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.instance.states.lock()[self.index] = PortState::Free;
    }
}
