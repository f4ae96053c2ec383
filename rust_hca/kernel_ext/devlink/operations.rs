// SPDX-License-Identifier: GPL-2.0

//! What devlink asks of a driver, and the registration that lets it.

use super::{
    instance::{driver_slot, Tables},
    Devlink, Dump, Info, Parameter,
};
use crate::kernel_ext::{bindings, pci::Function, refusal::Refusal};
use core::{marker::PhantomData, ptr};
use kernel::{
    error::{from_result, to_result},
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};

#[derive(Clone, Copy)]
pub(crate) enum PortKind {
    Automatic,
    Ethernet,
    InfiniBand,
}

/// The driver of a [`Devlink`]. All of these may sleep.
pub(crate) trait Operations: Send + Sync + Sized + 'static {
    /// The driver's name for a parameter.
    type Setting: Copy + 'static;

    const PARAMETERS: &'static [(Self::Setting, Parameter)];
    const REPORTER: &'static CStr;

    fn info(&self, info: &Info) -> Result;
    fn set_port_kind(&self, number: u32, kind: PortKind) -> Result;

    fn get(&self, setting: Self::Setting) -> u32;
    fn check(setting: Self::Setting, value: u32) -> Result<(), Refusal>;
    /// Also for each parameter between the halves of a reload.
    fn set(&self, setting: Self::Setting, value: u32);

    /// Must drop every [`Port`](super::Port), or fail and change nothing.
    fn reload_down(&self) -> Result;
    fn reload_up(&self) -> Result;

    fn dump(&self, dump: &Dump) -> Result;
    /// After a report, or else because the user has asked for it.
    fn recover(&self, is_automatic: bool) -> Result;
}

struct Registered<T> {
    driver: T,
    devlink: Devlink,
    parameters: KVec<bindings::devlink_param>,
    port_count: Atomic<usize>,
}

/// Keeps an instance registered. Neither make nor drop it under any of the driver's locks.
///
/// # Invariants
///
/// The instance's callbacks are those of a `T`. It and the parameters are registered, and its
/// [`driver_slot`] points into the box.
pub(crate) struct Registration<T: Operations>(KBox<Registered<T>>);

// SAFETY: The parameters point only to statics, and the rest is `Send` and `Sync`.
unsafe impl<T: Operations> Send for Registration<T> {}
// SAFETY: As above.
unsafe impl<T: Operations> Sync for Registration<T> {}

impl<T: Operations> Registration<T> {
    /// Registers an instance, whose driver `build` makes. Then `start` runs before any callback can,
    /// and says how many of the `max_ports` ports there are.
    pub(crate) fn new(
        function: &Function,
        max_ports: usize,
        build: impl FnOnce(Devlink) -> Result<T>,
        start: impl FnOnce(&T) -> Result<usize>,
    ) -> Result<Self> {
        let tables = Tables {
            instance: const { &Callbacks::<T>::INSTANCE },
            port: const { &Callbacks::<T>::PORT },
            reporter: const { &Callbacks::<T>::REPORTER },
        };
        let devlink = Devlink::allocate(function, max_ports, tables)?;
        let registered = Registered {
            driver: build(devlink.clone())?,
            devlink,
            parameters: Callbacks::<T>::parameters()?,
            port_count: Atomic::new(0),
        };
        let registered = KBox::new(registered, GFP_KERNEL)?;
        let raw = registered.devlink.as_raw();
        // SAFETY: The instance is new, and each step runs under its lock. The parameters stay in
        // place until `drop` has unregistered them.
        unsafe {
            bindings::devl_lock(raw);
            let parameters = &registered.parameters;
            let status = bindings::devl_params_register(raw, parameters.as_ptr(), parameters.len());
            to_result(status).inspect_err(|_| bindings::devl_unlock(raw))?;
            for (index, (setting, parameter)) in T::PARAMETERS.iter().enumerate() {
                let value = &mut parameter.encode(registered.driver.get(*setting));
                #[cfg(lacks_devlink_value_pointer)]
                let value = ptr::read(value);
                bindings::devl_param_driverinit_value_set(raw, parameter.id(index), value);
            }
            // The core reads the parameters to announce them.
            *driver_slot(raw) = ptr::from_ref(&*registered).cast();
            bindings::devl_register(raw);
            let started = registered.start(start);
            bindings::devl_unlock(raw);
            // INVARIANT: Registered above.
            let this = Self(registered);
            started.map(|()| this)
        }
    }
}

impl<T> Registered<T> {
    /// # Safety
    ///
    /// The caller holds the instance's lock.
    unsafe fn start(&self, start: impl FnOnce(&T) -> Result<usize>) -> Result {
        // SAFETY: By the contract.
        unsafe {
            self.devlink.set_port_count(self.devlink.max_ports())?;
            let count = start(&self.driver)?;
            self.port_count.store(count, Relaxed);
            self.devlink.set_port_count(count)
        }
    }
}

impl<T: Operations> Drop for Registration<T> {
    fn drop(&mut self) {
        let (raw, parameters) = (self.0.devlink.as_raw(), &self.0.parameters);
        // SAFETY: By the type invariant. A callback holds the lock while it has the pointer.
        unsafe {
            bindings::devl_lock(raw);
            bindings::devl_unregister(raw);
            bindings::devl_params_unregister(raw, parameters.as_ptr(), parameters.len());
            *driver_slot(raw) = ptr::null();
            bindings::devl_unlock(raw);
        }
    }
}

/// Only the core calls these, through the tables of an instance whose driver is a `T`, with that
/// instance locked and with valid arguments.
struct Callbacks<T>(PhantomData<T>);

impl<T: Operations> Callbacks<T> {
    const INSTANCE: bindings::devlink_ops = bindings::devlink_ops {
        reload_actions: 1 << bindings::DEVLINK_RELOAD_ACTION_DRIVER_REINIT,
        reload_down: Some(Self::reload_down),
        reload_up: Some(Self::reload_up),
        info_get: Some(Self::info),
        // SAFETY: The rest are numbers and optional callbacks.
        ..unsafe { core::mem::zeroed() }
    };

    const PORT: bindings::devlink_port_ops = bindings::devlink_port_ops {
        port_type_set: Some(Self::set_port_type),
        // SAFETY: The rest are optional callbacks.
        ..unsafe { core::mem::zeroed() }
    };

    const REPORTER: bindings::devlink_health_reporter_ops = bindings::devlink_health_reporter_ops {
        name: kernel::str::as_char_ptr_in_const_context(T::REPORTER).cast_mut(),
        recover: Some(Self::recover),
        dump: Some(Self::dump),
        // SAFETY: The rest are numbers and optional callbacks.
        ..unsafe { core::mem::zeroed() }
    };

    fn parameters() -> Result<KVec<bindings::devlink_param>> {
        let mut all = KVec::new();
        for (index, (_, parameter)) in T::PARAMETERS.iter().enumerate() {
            let mut raw = parameter.to_raw(index);
            raw.validate = Some(Self::validate);
            if parameter.is_runtime_too() {
                raw.get = Some(Self::get);
                raw.set = Some(Self::set);
            }
            all.push(raw, GFP_KERNEL)?;
        }
        Ok(all)
    }

    fn parameter(id: u32) -> Result<(T::Setting, Parameter)> {
        let mut all = T::PARAMETERS.iter().enumerate();
        let found = all.find(|(index, (_, parameter))| parameter.id(*index) == id);
        Ok(*found.ok_or(EINVAL)?.1)
    }

    /// # Safety
    ///
    /// The caller is one of these callbacks, and `raw` is its instance.
    unsafe fn run(
        raw: *mut bindings::devlink,
        call: impl FnOnce(&Registered<T>) -> Result,
    ) -> c_int {
        // SAFETY: The lock keeps the slot as it is, and so its target alive.
        let registered = unsafe { (*driver_slot(raw)).cast::<Registered<T>>().as_ref() };
        from_result(|| call(registered.ok_or(ENODEV)?).map(|()| 0))
    }

    extern "C" fn info(
        raw: *mut bindings::devlink,
        request: *mut bindings::devlink_info_req,
        _: *mut bindings::netlink_ext_ack,
    ) -> c_int {
        // SAFETY: As the type says.
        unsafe { Self::run(raw, |this| this.driver.info(&Info(request))) }
    }

    extern "C" fn set_port_type(
        port: *mut bindings::devlink_port,
        kind: bindings::devlink_port_type,
    ) -> c_int {
        let kind = match kind {
            bindings::DEVLINK_PORT_TYPE_AUTO => PortKind::Automatic,
            bindings::DEVLINK_PORT_TYPE_ETH => PortKind::Ethernet,
            bindings::DEVLINK_PORT_TYPE_IB => PortKind::InfiniBand,
            _ => return EOPNOTSUPP.to_errno(),
        };
        let mut number = 0;
        // SAFETY: As the type says.
        unsafe {
            let raw = bindings::devlink_of_port(port, &mut number);
            Self::run(raw, |this| this.driver.set_port_kind(number, kind))
        }
    }

    extern "C" fn get(
        raw: *mut bindings::devlink,
        id: u32,
        context: *mut bindings::devlink_param_gset_ctx,
        _: *mut bindings::netlink_ext_ack,
    ) -> c_int {
        // SAFETY: As the type says.
        unsafe {
            Self::run(raw, |this| {
                let (setting, parameter) = Self::parameter(id)?;
                (*context).val = parameter.encode(this.driver.get(setting));
                Ok(())
            })
        }
    }

    extern "C" fn set(
        raw: *mut bindings::devlink,
        id: u32,
        context: *mut bindings::devlink_param_gset_ctx,
        _: *mut bindings::netlink_ext_ack,
    ) -> c_int {
        // SAFETY: As the type says. The core has checked the value's type.
        unsafe {
            Self::run(raw, |this| {
                let (setting, parameter) = Self::parameter(id)?;
                this.driver
                    .set(setting, parameter.read(&raw const (*context).val));
                Ok(())
            })
        }
    }

    extern "C" fn validate(
        _: *mut bindings::devlink,
        id: u32,
        #[cfg(not(lacks_devlink_value_pointer))] value: *mut bindings::devlink_param_value,
        #[cfg(lacks_devlink_value_pointer)] mut value: bindings::devlink_param_value,
        extack: *mut bindings::netlink_ext_ack,
    ) -> c_int {
        #[cfg(lacks_devlink_value_pointer)]
        let value = &raw mut value;
        from_result(|| {
            let (setting, parameter) = Self::parameter(id)?;
            // SAFETY: As in `set()`.
            unsafe {
                T::check(setting, parameter.read(value)).map_err(|refusal| refusal.explain(extack))
            }?;
            Ok(0)
        })
    }

    extern "C" fn reload_down(
        raw: *mut bindings::devlink,
        changes_namespace: bool,
        _: bindings::devlink_reload_action,
        _: bindings::devlink_reload_limit,
        extack: *mut bindings::netlink_ext_ack,
    ) -> c_int {
        // SAFETY: As the type says.
        unsafe {
            Self::run(raw, |this| {
                if changes_namespace {
                    let reason = c"The instance cannot move to another namespace";
                    return Err(Refusal(EOPNOTSUPP, Some(reason)).explain(extack));
                }
                this.driver.reload_down()?;
                // The core insists on that.
                this.devlink.set_port_count(0)
            })
        }
    }

    extern "C" fn reload_up(
        raw: *mut bindings::devlink,
        action: bindings::devlink_reload_action,
        _: bindings::devlink_reload_limit,
        performed: *mut u32,
        _: *mut bindings::netlink_ext_ack,
    ) -> c_int {
        // SAFETY: As the type says. Each parameter has had a value since its registration.
        unsafe {
            *performed = 1 << action;
            Self::run(raw, |this| {
                for (index, (setting, parameter)) in T::PARAMETERS.iter().enumerate() {
                    let (id, mut value) = (parameter.id(index), parameter.encode(0));
                    to_result(bindings::devl_param_driverinit_value_get(
                        raw, id, &mut value,
                    ))?;
                    this.driver.set(*setting, parameter.read(&value));
                }
                this.devlink.set_port_count(this.port_count.load(Relaxed))?;
                this.driver.reload_up()
            })
        }
    }

    extern "C" fn recover(
        reporter: *mut bindings::devlink_health_reporter,
        context: *mut c_void,
        _: *mut bindings::netlink_ext_ack,
    ) -> c_int {
        // SAFETY: As the type says. A reporter's private pointer is its instance.
        unsafe {
            let raw = bindings::devlink_health_reporter_priv(reporter).cast();
            Self::run(raw, |this| this.driver.recover(!context.is_null()))
        }
    }

    extern "C" fn dump(
        reporter: *mut bindings::devlink_health_reporter,
        message: *mut bindings::devlink_fmsg,
        _: *mut c_void,
        _: *mut bindings::netlink_ext_ack,
    ) -> c_int {
        // SAFETY: As in `recover()`.
        unsafe {
            let raw = bindings::devlink_health_reporter_priv(reporter).cast();
            Self::run(raw, |this| this.driver.dump(&Dump(message)))
        }
    }
}
