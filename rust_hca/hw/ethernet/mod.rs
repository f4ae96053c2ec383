// SPDX-License-Identifier: GPL-2.0

//! What only an Ethernet port has.

pub(crate) mod cable;
pub(crate) mod classes;
pub(crate) mod counters;
pub(crate) mod filter;
pub(crate) mod link_modes;
pub(crate) mod roce;
pub(crate) mod setup;

pub(crate) type Mac = [u8; 6];

/// An address as commands take it, in the low bits of a word.
pub(crate) fn mac_word(mac: &Mac) -> u64 {
    mac.iter()
        .fold(0, |word, byte| (word << 8) | u64::from(*byte))
}
