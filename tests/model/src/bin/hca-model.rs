// SPDX-License-Identifier: MIT OR Apache-2.0

//! Serves cards to QEMU until it is told to stop.

use hca_model::bytes::parse_number;
use hca_model::profile::Profile;
use hca_model::server::Model;
use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::OnceLock;
use vmm_sys_util::eventfd::EventFd;
use vmm_sys_util::signal::register_signal_handler;

const USAGE: &str = "\
usage: hca-model --dir DIR [--card PROFILE[,key=value...]] [--cards N]

Listens on DIR/card0.sock, DIR/card1.sock, ... and DIR/control.sock.
PROFILE is connectx3 (the default), connectx, extdb-host or extdb-sram.
On SIGTERM the exit status is 0, or 1 if a violation was recorded.
";

static STOP: OnceLock<EventFd> = OnceLock::new();

extern "C" fn request_stop(_: libc::c_int, _: *mut libc::siginfo_t, _: *mut libc::c_void) {
    if let Some(stop) = STOP.get() {
        let _ = stop.write(1);
    }
}

fn run() -> Result<ExitCode, Box<dyn Error>> {
    let (mut directory, mut profile, mut cards) = (None, "connectx3".parse::<Profile>()?, 2);
    let mut arguments = std::env::args().skip(1);
    while let Some(option) = arguments.next() {
        let mut value = || {
            arguments
                .next()
                .ok_or_else(|| format!("{option} needs a value"))
        };
        match option.as_str() {
            "--dir" => directory = Some(PathBuf::from(value()?)),
            "--card" => profile = value()?.parse()?,
            "--cards" => cards = parse_number("--cards", &value()?, 1..=16)?,
            "-h" | "--help" => {
                print!("{USAGE}");
                return Ok(ExitCode::SUCCESS);
            }
            _ => return Err(format!("unknown option `{option}`; try --help").into()),
        }
    }
    let directory = directory.ok_or("--dir is required; try --help")?;

    let event = EventFd::new(0)?;
    let stop = STOP.get_or_init(|| event);
    register_signal_handler(libc::SIGTERM, request_stop)?;
    register_signal_handler(libc::SIGINT, request_stop)?;
    let model = Model::start(&directory, &profile, cards)?;
    stop.read()?;
    Ok(ExitCode::from(u8::from(model.violations() > 0)))
}

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("hca-model: {error}");
        ExitCode::from(2)
    })
}
