// SPDX-License-Identifier: MIT OR Apache-2.0

//! The threads around a [`Fabric`]: one for each card's socket, one for each control connection,
//! and one for timers. All of them sleep until there is something to do.

mod vfio;

use crate::control::wire;
use crate::profile::Profile;
use crate::Fabric;
use std::io;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// One fault can repeat without end, and the first reports are the ones that matter.
const MAX_PRINTED_VIOLATIONS: u64 = 200;

struct State {
    fabric: Fabric,
    violations: u64,
    /// When the timer thread will wake by itself.
    alarm: Option<Duration>,
}

struct Shared {
    state: Mutex<State>,
    earlier_deadline: Condvar,
    started: Instant,
}

impl State {
    fn report_violations(&mut self) {
        for (card, violation) in self.fabric.take_violations() {
            self.violations += 1;
            if self.violations <= MAX_PRINTED_VIOLATIONS {
                eprintln!("violation: card {card}: {violation}");
            }
        }
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, action: impl FnOnce(&mut Fabric) -> T) -> T {
        let mut state = self.lock();
        state.fabric.advance(self.started.elapsed());
        let result = action(&mut state.fabric);
        state.report_violations();
        let deadline = state.fabric.next_deadline();
        if deadline.is_some_and(|deadline| state.alarm.is_none_or(|alarm| deadline < alarm)) {
            state.alarm = deadline;
            self.earlier_deadline.notify_one();
        }
        result
    }

    fn run_timers(&self) {
        loop {
            let mut state = self.lock();
            state.fabric.advance(self.started.elapsed());
            state.report_violations();
            state.alarm = state.fabric.next_deadline();
            match state
                .alarm
                .map(|alarm| alarm.saturating_sub(self.started.elapsed()))
            {
                None => drop(self.earlier_deadline.wait(state)),
                Some(Duration::ZERO) => {
                    drop(state);
                    thread::yield_now();
                }
                Some(delay) => drop(self.earlier_deadline.wait_timeout(state, delay)),
            }
        }
    }

    fn accept_control(self: Arc<Self>, listener: &UnixListener) {
        for stream in listener.incoming().flatten() {
            let shared = Arc::clone(&self);
            thread::spawn(move || {
                wire::serve(stream, |request| {
                    shared.with(|fabric| fabric.control(request))
                })
            });
        }
    }
}

/// A running model. Dropping it removes its sockets; its threads end with the process.
pub struct Model {
    shared: Arc<Shared>,
    sockets: Vec<PathBuf>,
}

impl Model {
    /// Listens on `card0.sock` and so on in `directory`, and last of all on `control.sock`.
    pub fn start(directory: &Path, profile: &Profile, cards: usize) -> io::Result<Self> {
        let state = State {
            fabric: Fabric::new(profile, cards),
            violations: 0,
            alarm: None,
        };
        let shared = Shared {
            state: Mutex::new(state),
            earlier_deadline: Condvar::new(),
            started: Instant::now(),
        };
        let mut model = Self {
            shared: Arc::new(shared),
            sockets: Vec::new(),
        };

        for card in 0..cards {
            let listener = model.listen(directory.join(format!("card{card}.sock")))?;
            let (shared, profile) = (Arc::clone(&model.shared), profile.clone());
            thread::spawn(move || vfio::serve(listener, &shared, card, &profile));
        }
        let shared = Arc::clone(&model.shared);
        thread::spawn(move || shared.run_timers());
        let (shared, listener) = (
            Arc::clone(&model.shared),
            model.listen(directory.join("control.sock"))?,
        );
        thread::spawn(move || shared.accept_control(&listener));
        Ok(model)
    }

    fn listen(&mut self, path: PathBuf) -> io::Result<UnixListener> {
        let listener = UnixListener::bind(&path).map_err(|error| {
            io::Error::new(error.kind(), format!("{}: {error}", path.display()))
        })?;
        self.sockets.push(path);
        Ok(listener)
    }

    pub fn violations(&self) -> u64 {
        self.shared.lock().violations
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        for path in &self.sockets {
            let _ = std::fs::remove_file(path);
        }
    }
}
