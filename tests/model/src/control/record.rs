// SPDX-License-Identifier: MIT OR Apache-2.0

//! `hca-ctl record`.

use super::grammar::Record;
use super::Answer;
use crate::card::Card;
use std::fmt::Write;

pub fn record(cards: &[Card], action: Record) -> Answer {
    match action {
        Record::Start => cards
            .iter()
            .for_each(|card| card.journal().start_recording()),
        _ if cards.iter().any(|card| !card.journal().is_recording()) => {
            return Err("nothing is being recorded".into())
        }
        Record::Mark { name } => cards[0].journal().record(|| format!("mark {name}")),
        Record::Stop => return stop(cards),
    }
    Ok(String::new())
}

/// Merges the cards' lines in the order of time, each behind its card's index.
fn stop(cards: &[Card]) -> Answer {
    let recordings: Vec<_> = cards
        .iter()
        .filter_map(|card| card.journal().stop_recording())
        .collect();
    if recordings.iter().any(|recording| recording.overflowed) {
        return Err("the recording grew too long, and is lost".into());
    }
    let mut lines = Vec::new();
    for (card, recording) in recordings.iter().enumerate() {
        lines.extend(
            recording
                .lines
                .iter()
                .map(|(time, line)| (time, card, line)),
        );
    }
    lines.sort_by_key(|(time, ..)| *time);
    let mut text = String::new();
    for (_, card, line) in lines {
        let _ = writeln!(text, "{card} {}", line.trim_end());
    }
    Ok(text)
}
