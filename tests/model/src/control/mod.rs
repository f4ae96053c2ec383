// SPDX-License-Identifier: MIT OR Apache-2.0

//! The requests behind `hca-ctl`.

mod arguments;
mod inject;
mod record;
pub mod wire;

use crate::card::{stats, Card};
use crate::management::{attribute_named, Change, DeferredChange};
use crate::Fabric;
use arguments::Arguments;
use std::time::Duration;

pub const USAGE: &str = "\
usage: hca-ctl [--socket PATH] REQUEST [--card N]
  stats [--reset]        counts as JSON; all cards without --card
  count NAME...          counts such as lent_bytes or commands.NOP; a group gives its sum
  trace [--reset]        the most recent commands
  record start | mark NAME | stop
                         an exact record of all cards, printed by stop
  link-table             the link table as the card reads it
  pause | resume         stop or start serving send doorbells
  step N                 serve N waiting doorbells
  latency MICROSECONDS   the time each command takes; all cards without --card
  set KEY=VALUE...       profile figures, from the next reset; all cards without --card
  change pkey INDEX VALUE | guid INDEX VALUE | prefix VALUE | lid VALUE
         [--port P] [--after ATTRIBUTE [--nth N]]
  inject catastrophic | all-ones | msix-mute | interrupts-mute | owned | clear
  inject link-down | link-up [--port P]
  inject command-fail [NAME] [--nth N] [--status S]
  inject command-hang [NAME] [--nth N]
  inject command-late [NAME] [--nth N] --ms MILLISECONDS
  inject reply NAME OFFSET HEXBYTES
  inject event TYPE [--subtype S] [--data HEXBYTES] [--count N]
";

type Answer = Result<String, String>;

impl Fabric {
    /// Carries out one request. A request with a mistake in it changes nothing.
    pub fn control(&mut self, request: &str) -> Answer {
        let mut arguments = Arguments::new(request);
        let card = arguments.option("--card", 0..=self.cards.len() as u64 - 1)?;
        let all_or_one = card.map_or(0..self.cards.len(), |card| card..card + 1);
        let cards = &mut self.cards[all_or_one];
        let answer = match arguments.word("a request")? {
            "stats" => report(cards, arguments),
            "count" => count(cards, arguments),
            "latency" => set_latency(cards, arguments),
            "record" => record::record(cards, arguments),
            "set" => set_figures(cards, arguments),
            "trace" => trace(&mut cards[0], arguments),
            "link-table" => arguments.finish().map(|()| cards[0].describe_link_table()),
            request @ ("pause" | "resume" | "step") => {
                run_engine(&mut cards[0], request, arguments)
            }
            "change" => change(&mut cards[0], arguments),
            "inject" => inject::inject(&mut cards[0], arguments).map(|()| String::new()),
            other => Err(format!("unknown request `{other}`; try --help")),
        };
        self.settle();
        answer
    }
}

fn report(cards: &mut [Card], mut arguments: Arguments) -> Answer {
    let reset = arguments.flag("--reset");
    arguments.finish()?;
    let total = stats::total(cards);
    if reset {
        for card in cards {
            card.stats = stats::Stats::default();
        }
    }
    Ok(format!("{total}\n"))
}

fn count(cards: &[Card], mut arguments: Arguments) -> Answer {
    let total = stats::total(cards);
    let counts = std::iter::once(arguments.word("NAME")?)
        .chain(std::iter::from_fn(|| arguments.optional_word()))
        .map(|name| match stats::count(&total, name) {
            Some(count) => Ok(count.to_string()),
            None => Err(format!("there is no count `{name}`; try stats")),
        })
        .collect::<Result<Vec<_>, _>>()?;
    Ok(counts.join(" ") + "\n")
}

fn set_latency(cards: &mut [Card], mut arguments: Arguments) -> Answer {
    let latency = Duration::from_micros(arguments.number("MICROSECONDS", 0..=60_000_000)?);
    arguments.finish()?;
    for card in cards {
        (card.profile.latency, card.next_profile.latency) = (latency, latency);
    }
    Ok(String::new())
}

fn set_figures(cards: &mut [Card], mut arguments: Arguments) -> Answer {
    let mut assignments = vec![arguments.word("KEY=VALUE")?];
    assignments.extend(std::iter::from_fn(|| arguments.optional_word()));
    for card in cards {
        let mut profile = card.next_profile.clone();
        assignments
            .iter()
            .try_for_each(|assignment| profile.set(assignment))?;
        if profile.msix_vectors != card.profile.msix_vectors {
            return Err("QEMU reads msix_vectors only when it starts: give it to --card".into());
        }
        card.next_profile = profile;
    }
    Ok(String::new())
}

fn trace(card: &mut Card, mut arguments: Arguments) -> Answer {
    let reset = arguments.flag("--reset");
    arguments.finish()?;
    let text = card
        .trace
        .lines
        .iter()
        .flat_map(|line| [line, "\n"])
        .collect();
    if reset {
        card.trace.lines.clear();
    }
    Ok(text)
}

fn run_engine(card: &mut Card, request: &str, mut arguments: Arguments) -> Answer {
    let limit = match request {
        "step" => arguments.number("N", 1..=u32::MAX.into())?,
        "resume" => usize::MAX,
        _ => 0,
    };
    arguments.finish()?;
    card.engine_paused = request != "resume";
    card.serve_doorbells(limit);
    Ok(String::new())
}

fn change(card: &mut Card, mut arguments: Arguments) -> Answer {
    let profile = &card.profile;
    let port = arguments
        .option("--port", 1..=profile.ports.into())?
        .unwrap_or(1);
    let after = arguments.text_option("--after")?;
    let countdown = arguments.option("--nth", 1..=u32::MAX.into())?.unwrap_or(1);
    let change = match arguments.word("what to change")? {
        "pkey" => Change::Pkey {
            index: arguments.number("INDEX", 0..=u64::from(profile.pkeys) - 1)?,
            value: arguments.number("VALUE", 0..=0xffff)?,
        },
        "guid" => Change::Guid {
            index: arguments.number("INDEX", 1..=u64::from(profile.gids) - 1)?,
            value: arguments.number("VALUE", 0..=u64::MAX)?,
        },
        "prefix" => Change::Prefix(arguments.number("VALUE", 0..=u64::MAX)?),
        "lid" => Change::Lid(arguments.number("VALUE", 1..=0xbfff)?),
        other => {
            return Err(format!(
                "cannot change `{other}`: use pkey, guid, prefix or lid"
            ))
        }
    };
    arguments.finish()?;
    if let Some(name) = after {
        let after = attribute_named(name).ok_or_else(|| format!("unknown attribute `{name}`"))?;
        card.faults.changes.push(DeferredChange {
            port,
            change,
            after,
            countdown,
        });
    } else if !card.make_change(port, change) {
        return Err("the port refused the change".into());
    }
    Ok(String::new())
}
