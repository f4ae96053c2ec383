// SPDX-License-Identifier: MIT OR Apache-2.0

//! IPoIB checksum and segmentation offload.

use crate::bytes::Fields;
use crate::ip::{Checksums, Datagram};

/// The IP header follows the four-byte IPoIB header, which begins with the EtherType.
fn datagram(frame: &[u8]) -> Option<Datagram> {
    Datagram::parse(frame, frame.be16(0), 4)
}

pub fn fill_checksums(frame: &mut [u8]) {
    if let Some(datagram) = datagram(frame) {
        datagram.fill_checksums(frame, Checksums::ALL);
    }
}

pub fn report_checksums(frame: &[u8], entry: &mut [u8]) {
    if let Some(datagram) = datagram(frame) {
        datagram.report_checksums(frame, entry);
    }
}

pub fn segment(headers: &[u8], payload: &[u8], segment_size: usize) -> Option<Vec<Vec<u8>>> {
    datagram(headers)?.segment(headers, payload, segment_size, Checksums::ALL)
}
