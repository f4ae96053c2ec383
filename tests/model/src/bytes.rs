// SPDX-License-Identifier: MIT OR Apache-2.0

//! Big-endian fields in byte buffers.

/// Field access by byte offset. Offsets can come from the guest, so a field that is out of range
/// reads as zero and ignores writes.
pub trait Fields {
    fn array<const N: usize>(&self, offset: usize) -> [u8; N];
    fn put(&mut self, offset: usize, value: &[u8]);

    fn byte(&self, offset: usize) -> u8 {
        u8::from_be_bytes(self.array(offset))
    }

    fn be16(&self, offset: usize) -> u16 {
        u16::from_be_bytes(self.array(offset))
    }

    /// The low 24 bits of a 32-bit word: the width of object numbers and sequence numbers.
    fn be24(&self, offset: usize) -> u32 {
        self.be32(offset) & MASK_24
    }

    fn be32(&self, offset: usize) -> u32 {
        u32::from_be_bytes(self.array(offset))
    }

    fn be64(&self, offset: usize) -> u64 {
        u64::from_be_bytes(self.array(offset))
    }

    fn put8(&mut self, offset: usize, value: u8) {
        self.put(offset, &[value]);
    }

    fn put16(&mut self, offset: usize, value: u16) {
        self.put(offset, &value.to_be_bytes());
    }

    fn put32(&mut self, offset: usize, value: u32) {
        self.put(offset, &value.to_be_bytes());
    }

    fn put64(&mut self, offset: usize, value: u64) {
        self.put(offset, &value.to_be_bytes());
    }
}

pub const MASK_24: u32 = 0xff_ffff;

impl Fields for [u8] {
    fn array<const N: usize>(&self, offset: usize) -> [u8; N] {
        let field = self.get(offset..).and_then(<[u8]>::first_chunk);
        field.copied().unwrap_or([0; N])
    }

    fn put(&mut self, offset: usize, value: &[u8]) {
        if let Some(field) = self.get_mut(offset..offset.saturating_add(value.len())) {
            field.copy_from_slice(value);
        }
    }
}

/// Parses a decimal or `0x` number that must lie in `range`.
pub fn parse_number<T: TryFrom<u64>>(
    name: &str,
    text: &str,
    range: std::ops::RangeInclusive<u64>,
) -> Result<T, String> {
    let parsed = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    let (low, high) = (range.start(), range.end());
    parsed
        .ok()
        .filter(|value| range.contains(value))
        .and_then(|value| T::try_from(value).ok())
        .ok_or_else(|| format!("{name} must be a number from {low} to {high}, not `{text}`"))
}
