// SPDX-License-Identifier: MIT OR Apache-2.0

//! The requests behind `hca-ctl`.

mod capture;
mod counts;
mod grammar;
mod inject;
mod record;
pub mod wire;

pub use grammar::{capture_request, help};

use crate::card::Card;
use crate::journal::Stats;
use crate::management::{Change, DeferredChange};
use crate::Fabric;
use grammar::{PortChange, Request, Setting};
use std::ops::RangeInclusive;
use std::time::Duration;

type Answer = Result<String, String>;

impl Fabric {
    /// Carries out one request. A request with a mistake in it changes nothing.
    pub fn control(&mut self, request: &str) -> Answer {
        let line = grammar::parse(request)?;
        let all_or_one = match line.card {
            Some(card) => {
                check_range("--card", card, 0..=self.cards.len() - 1)?;
                card..card + 1
            }
            None => 0..self.cards.len(),
        };
        let answer = carry_out(&mut self.cards[all_or_one], line.request);
        self.settle();
        answer
    }
}

fn carry_out(cards: &mut [Card], request: Request) -> Answer {
    match request {
        Request::Stats { reset } => return Ok(report(cards, reset)),
        Request::Count { names } => return count(cards, &names),
        Request::Trace { reset } => return Ok(trace(&mut cards[0], reset)),
        Request::Record(action) => return record::record(cards, action),
        Request::Capture { port, .. } => return capture::capture(&cards[0], port),
        Request::LinkTable => return Ok(cards[0].chip().describe_link_table()),
        Request::Pause => cards[0].chip_mut().serve_doorbells(Some(0)),
        Request::Resume => cards[0].chip_mut().serve_doorbells(None),
        Request::Step { doorbells } => cards[0].chip_mut().serve_doorbells(Some(doorbells)),
        Request::Latency { microseconds } => {
            set_latency(cards, Duration::from_micros(microseconds))
        }
        Request::Set { assignments } => set_figures(cards, &assignments)?,
        Request::Change(request) => change(&mut cards[0], &request)?,
        Request::Inject(fault) => inject::inject(&mut cards[0], fault)?,
    }
    Ok(String::new())
}

fn check_range(name: &str, value: usize, range: RangeInclusive<usize>) -> Result<(), String> {
    let (low, high) = (range.start(), range.end());
    range
        .contains(&value)
        .then_some(())
        .ok_or_else(|| format!("{name} must be a number from {low} to {high}, not `{value}`"))
}

fn report(cards: &mut [Card], reset: bool) -> String {
    let total = counts::total(cards);
    if reset {
        for card in cards {
            *card.journal().stats() = Stats::default();
        }
    }
    format!("{total}\n")
}

fn count(cards: &[Card], names: &[String]) -> Answer {
    let total = counts::total(cards);
    let counts = names
        .iter()
        .map(|name| match counts::count(&total, name) {
            Some(count) => Ok(count.to_string()),
            None => Err(format!("there is no count `{name}`; try stats")),
        })
        .collect::<Result<Vec<_>, _>>()?;
    Ok(counts.join(" ") + "\n")
}

fn set_latency(cards: &mut [Card], latency: Duration) {
    for card in cards {
        card.chip_mut().set_latency(latency);
        (card.next_profile.latency, card.next_profile.jitter) = (latency, Duration::ZERO);
    }
}

fn set_figures(cards: &mut [Card], assignments: &[String]) -> Result<(), String> {
    for card in cards {
        let mut profile = card.next_profile.clone();
        assignments
            .iter()
            .try_for_each(|assignment| profile.set(assignment))?;
        if profile.msix_vectors != card.profile().msix_vectors {
            return Err("QEMU reads msix_vectors only when it starts: give it to --card".into());
        }
        card.next_profile = profile;
    }
    Ok(())
}

fn trace(card: &mut Card, reset: bool) -> String {
    let text = card
        .chip_mut()
        .trace_mut()
        .iter()
        .flat_map(|line| [line, "\n"])
        .collect();
    if reset {
        card.chip_mut().trace_mut().clear();
    }
    text
}

fn change(card: &mut Card, request: &PortChange) -> Result<(), String> {
    let (profile, port) = (card.profile(), request.port);
    check_range("--port", port.into(), 1..=profile.ports.into())?;
    let change = match request.setting {
        Setting::Pkey { index, value } => {
            check_range("INDEX", index, 0..=usize::from(profile.pkeys) - 1)?;
            Change::Pkey { index, value }
        }
        Setting::Guid { index, value } => {
            check_range("INDEX", index, 1..=usize::from(profile.gids) - 1)?;
            Change::Guid { index, value }
        }
        Setting::Prefix { value } => Change::Prefix(value),
        Setting::Lid { value } => Change::Lid(value),
    };
    if let Some(after) = request.after {
        card.chip_mut().faults_mut().changes.push(DeferredChange {
            port,
            change,
            after,
            countdown: request.nth,
        });
    } else if !card.chip_mut().engine_mut().ports.make_change(port, change) {
        return Err("the port refused the change".into());
    }
    Ok(())
}
