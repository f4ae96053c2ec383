// SPDX-License-Identifier: MIT OR Apache-2.0

//! Key, domain, bounds and rights checks, and the work requests that change keys.

use super::mpt::{Binding, Kind, Mpt};
use super::{Extent, Memory, Table};
use crate::violation::Violation;

/// The values are the bits of an MPT entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    LocalRead = 1 << 10,
    LocalWrite = 1 << 11,
    RemoteRead = 1 << 12,
    RemoteWrite = 1 << 13,
    Atomic = 1 << 14,
    Bind = 1 << 15,
}

const REMOTE_CHANGES: u32 = Access::RemoteWrite as u32 | Access::Atomic as u32;
const REMOTE_RIGHTS: u32 = Access::RemoteRead as u32 | REMOTE_CHANGES;

/// On whose behalf the card touches memory.
#[derive(Clone, Copy)]
pub struct Accessor {
    pub pd: u32,
    pub qp: u32,
    pub may_use_reserved_lkey: bool,
}

pub enum AccessError {
    /// The work request is wrong, and earns an error completion.
    Denied,
    /// The driver's tables are wrong.
    Violated(Violation),
}

impl From<Violation> for AccessError {
    fn from(violation: Violation) -> Self {
        Self::Violated(violation)
    }
}

pub struct FastRegistration {
    pub rights: u32,
    pub key: u32,
    pub page_list: u64,
    pub start: u64,
    pub length: u64,
    pub page_shift: u32,
}

pub struct Bind {
    pub rights: u32,
    pub type_2: bool,
    pub zero_based: bool,
    pub key: u32,
    pub region_key: u32,
    pub address: u64,
    pub length: u64,
}

fn allow(condition: bool) -> Result<(), AccessError> {
    condition.then_some(()).ok_or(AccessError::Denied)
}

impl Mpt {
    fn contains(&self, address: u64, length: u64) -> bool {
        let end = address
            .checked_sub(self.start)
            .and_then(|offset| offset.checked_add(length));
        end.is_some_and(|end| end <= self.length)
    }

    fn grants(&self, access: Access) -> bool {
        self.rights & access as u32 != 0
    }
}

impl Memory {
    /// The entry that `key` names, whatever its state and its key's tag.
    fn mpt_in_domain(&self, who: Accessor, key: u32) -> Result<&Mpt, AccessError> {
        let mpt = self.mpts.entries.get(&self.mpt_index(key));
        mpt.filter(|mpt| mpt.pd == who.pd && mpt.key >> 8 == key >> 8)
            .ok_or(AccessError::Denied)
    }

    fn valid_mpt(&self, who: Accessor, key: u32) -> Result<&Mpt, AccessError> {
        let mpt = self.mpt_in_domain(who, key)?;
        allow(mpt.valid && mpt.key == key)?;
        Ok(mpt)
    }

    /// Checks an access, and appends its bus addresses to `extents`.
    pub fn resolve(
        &self,
        who: Accessor,
        access: Access,
        key: u32,
        address: u64,
        length: usize,
        extents: &mut Vec<Extent>,
    ) -> Result<(), AccessError> {
        let is_local = access as u32 & REMOTE_RIGHTS == 0;
        if key == self.board.profile.reserved_lkey {
            allow(is_local && who.may_use_reserved_lkey)?;
            extents.push(Extent { address, length });
            return Ok(());
        }

        let mpt = self.valid_mpt(who, key)?;
        allow(mpt.grants(access) && mpt.contains(address, length as u64))?;
        let (region, address) = match mpt.kind {
            Kind::Window { type_2, binding } => {
                let binding = binding.ok_or(AccessError::Denied)?;
                allow(!is_local && (!type_2 || binding.qp == who.qp))?;
                let region = self.mpts.entries.get(&binding.region);
                (
                    region.ok_or(AccessError::Denied)?,
                    binding.address.wrapping_add(address - mpt.start),
                )
            }
            _ => (mpt, address),
        };
        if let Kind::Physical = region.kind {
            extents.push(Extent { address, length });
            return Ok(());
        }
        let pages = region.pages();
        let offset = address.wrapping_sub(region.start & (u64::MAX << pages.shift));
        Ok(self.translate(pages, offset, length, extents)?)
    }

    fn edit_mpt(&mut self, key: u32, edit: impl FnOnce(&mut Mpt)) {
        let index = self.mpt_index(key);
        self.mpts.entries.entry(index).and_modify(edit);
    }

    pub fn fast_register(
        &mut self,
        who: Accessor,
        request: &FastRegistration,
    ) -> Result<(), AccessError> {
        let mpt = self.mpt_in_domain(who, request.key)?;
        let Kind::FastRegister(mut pages) = mpt.kind else {
            return Err(AccessError::Denied);
        };
        allow(
            !mpt.valid
                && (u32::from(self.board.profile.log_min_page)..32).contains(&request.page_shift),
        )?;
        allow(request.rights & REMOTE_RIGHTS == 0 || mpt.allows_remote_registration())?;
        pages.shift = request.page_shift;
        let page_size = 1 << pages.shift;
        let count = request
            .length
            .saturating_add(request.start % page_size)
            .div_ceil(page_size);
        allow(count <= pages.count)?;

        self.board
            .bus
            .check("page list", request.page_list, 8 * count, 64)?;
        for page in 0..count {
            let entry: [u8; 8] = self.board.bus.read_array(request.page_list + 8 * page)?;
            self.board
                .bus
                .write(self.entry_address(Table::Mtt, pages.first + page)?, &entry)?;
        }
        self.edit_mpt(request.key, |mpt| {
            mpt.kind = Kind::FastRegister(pages);
            (mpt.key, mpt.rights, mpt.valid) = (request.key, request.rights, true);
            (mpt.start, mpt.length) = (request.start, request.length);
        });
        Ok(())
    }

    pub fn bind_window(&mut self, who: Accessor, request: &Bind) -> Result<(), AccessError> {
        let window = self.mpt_in_domain(who, request.key)?;
        let Kind::Window { type_2, .. } = window.kind else {
            return Err(AccessError::Denied);
        };
        allow(type_2 == request.type_2)?;
        allow(if type_2 {
            !window.valid && request.length > 0
        } else {
            !request.zero_based
        })?;

        // Binding a type 1 window to nothing is how it is unbound.
        let mut binding = None;
        if request.length > 0 {
            let region = self.valid_mpt(who, request.region_key)?;
            allow(region.grants(Access::Bind) && region.contains(request.address, request.length))?;
            allow(request.rights & REMOTE_CHANGES == 0 || region.grants(Access::LocalWrite))?;
            binding = Some(Binding {
                region: self.mpt_index(request.region_key),
                address: request.address,
                qp: who.qp,
            });
            self.edit_mpt(request.region_key, |region| region.bound_windows += 1);
        }
        self.unbind_window(self.mpt_index(request.key));
        self.edit_mpt(request.key, |window| {
            window.kind = Kind::Window { type_2, binding };
            (window.key, window.rights, window.valid) =
                (request.key, request.rights & REMOTE_RIGHTS, true);
            window.start = if request.zero_based {
                0
            } else {
                request.address
            };
            window.length = request.length;
        });
        Ok(())
    }

    /// Invalidating a key that is already free succeeds.
    pub fn invalidate(&mut self, who: Accessor, key: u32, remote: bool) -> Result<(), AccessError> {
        let mpt = self.mpt_in_domain(who, key)?;
        allow(
            (mpt.key == key || !mpt.valid)
                && mpt.allows_invalidation(remote)
                && mpt.bound_windows == 0,
        )?;
        if let Kind::Window {
            binding: Some(binding),
            ..
        } = mpt.kind
        {
            allow(!remote || binding.qp == who.qp)?;
        }
        self.unbind_window(self.mpt_index(key));
        self.edit_mpt(key, |mpt| mpt.valid = false);
        Ok(())
    }
}
