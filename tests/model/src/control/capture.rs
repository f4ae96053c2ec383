// SPDX-License-Identifier: MIT OR Apache-2.0

//! `hca-ctl capture`. The control protocol carries text, so the file travels in hexadecimal.

use super::{check_range, Answer};
use crate::card::Card;
use pcap_file::pcap::{PcapPacket, PcapWriter};

pub fn capture(card: &Card, port: u8) -> Answer {
    check_range("--port", port.into(), 1..=card.profile().ports.into())?;
    let write = || {
        let mut writer = PcapWriter::new(Vec::new())?;
        for (time, bytes) in card.journal().captured(port) {
            writer.write_packet(&PcapPacket::new(time, bytes.len() as u32, &bytes))?;
        }
        Ok(hex::encode(writer.into_writer()))
    };
    write().map_err(|error: pcap_file::PcapError| error.to_string())
}
