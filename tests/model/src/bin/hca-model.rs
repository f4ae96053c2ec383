// SPDX-License-Identifier: MIT OR Apache-2.0

//! Serves cards to QEMU until it is told to stop.

use clap::Parser;
use hca_model::bytes::parse_number;
use hca_model::profile::{Profile, PROFILE_NAMES};
use hca_model::server::Model;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

/// Serves models of ConnectX cards to QEMU, over vfio-user.
///
/// On SIGTERM the exit status is 0, or 1 if a violation was recorded.
#[derive(Parser)]
#[command(name = "hca-model", args_override_self = true)]
struct Options {
    /// Where to listen on card0.sock, card1.sock, ... and control.sock
    #[arg(long)]
    dir: PathBuf,
    #[arg(
        long,
        value_name = "PROFILE[,key=value...]",
        default_value = "connectx3"
    )]
    #[arg(help = format!("One of {PROFILE_NAMES}"))]
    card: Profile,
    /// How many cards to serve
    #[arg(long, value_name = "N", default_value = "2")]
    #[arg(value_parser = |text: &str| parse_number::<usize>("N", text, 1..=16))]
    cards: usize,
}

fn run(options: &Options) -> io::Result<ExitCode> {
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    let model = Model::start(&options.dir, &options.card, options.cards)?;
    signals.forever().next();
    Ok(ExitCode::from(u8::from(model.violations() > 0)))
}

fn main() -> ExitCode {
    run(&Options::parse()).unwrap_or_else(|error| {
        eprintln!("hca-model: {error}");
        ExitCode::from(2)
    })
}
