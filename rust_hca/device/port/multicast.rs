// SPDX-License-Identifier: GPL-2.0

//! Keeps the card's multicast table.
//!
//! A group lives in the entry that its GID hashes to. Groups that collide are chained behind it,
//! in entries from the table's second half. Each write leaves a table that the card can walk.

use crate::{
    device::{
        commands::Commands,
        resources::{zeroed_words, NumberPool, Numbering, Profile, Reuse, SteeringMode},
    },
    hw::{
        ethernet::Mac,
        layout::Fit,
        multicast::{self, GroupEntry, Mgid, ETHERNET, INFINIBAND},
    },
};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

/// What tells groups apart.
#[derive(Clone, Copy, PartialEq)]
struct GroupKey {
    gid: Mgid,
    protocol: u8,
}

impl GroupKey {
    fn of(entry: &GroupEntry) -> Self {
        Self {
            gid: entry.gid(),
            protocol: entry.protocol(),
        }
    }
}

/// Where the search for a group ended.
enum Search {
    Found {
        index: u32,
        previous: Option<u32>,
    },
    /// The entry that the GID hashes to is empty.
    Vacant {
        index: u32,
    },
    Missing {
        last: u32,
    },
}

struct GroupTable {
    commands: Arc<Commands>,
    /// With rules, the table is firmware's, and nothing here is used.
    mode: SteeringMode,
    entry_size: usize,
    /// The size of each half.
    buckets: u32,
    overflow: NumberPool<KVVec<u64>>,
    /// The entry that was read last.
    entry: KBox<GroupEntry>,
    /// The Ethernet groups that firmware's own QPs are in, with each QP.
    firmware_members: KVec<(Mgid, u32)>,
}

impl GroupTable {
    fn read(&mut self, index: u32) -> Result {
        Ok(self
            .commands
            .execute_into(multicast::read(index), &mut self.entry)?)
    }

    fn write(&self, index: u32) -> Result {
        Ok(self
            .commands
            .execute(multicast::write(index, &self.entry))?)
    }

    /// The entry after the one that was read last.
    fn next(&self) -> Result<Option<u32>> {
        match self.entry.next() {
            0 => Ok(None),
            next if (self.buckets..2 * self.buckets).contains(&next) => Ok(Some(next)),
            _ => Err(EPROTO),
        }
    }

    fn search(&mut self, key: &GroupKey) -> Result<Search> {
        let hash = multicast::hash(&key.gid, key.protocol == ETHERNET);
        let mut index = self.commands.execute(hash)?.index();
        if index >= self.buckets {
            return Err(EPROTO);
        }
        let mut previous = None;
        // The links come back from the card, so the walk is bounded.
        for _ in 0..=self.buckets {
            self.read(index)?;
            if self.entry.count() == 0 {
                return previous.map_or(Ok(Search::Vacant { index }), |_| Err(EPROTO));
            }
            if GroupKey::of(&self.entry) == *key {
                return Ok(Search::Found { index, previous });
            }
            let Some(next) = self.next()? else {
                return Ok(Search::Missing { last: index });
            };
            (previous, index) = (Some(index), next);
        }
        Err(EPROTO)
    }

    fn link(&mut self, from: u32, to: u32) -> Result {
        self.read(from)?;
        self.entry.set_next(to.fit()?);
        self.write(from)
    }

    fn found_group(&mut self, index: u32, key: &GroupKey, qp: u32, block_loopback: bool) -> Result {
        self.entry.as_bytes_mut().fill(0);
        self.entry
            .set_gid(key.gid)
            .set_protocol(key.protocol.fit()?)
            .add(qp, block_loopback, self.entry_size)?;
        self.write(index)
    }

    fn attach(&mut self, key: &GroupKey, qp: u32, block_loopback: bool) -> Result {
        match self.search(key)? {
            Search::Found { .. } if self.entry.members().any(|member| member == qp) => Err(EEXIST),
            Search::Found { index, .. } => {
                self.entry.add(qp, block_loopback, self.entry_size)?;
                self.write(index)
            }
            Search::Vacant { index } => self.found_group(index, key, qp, block_loopback),
            Search::Missing { last } => {
                let index = self.overflow.allocate().ok_or(ENOMEM)?;
                self.found_group(index, key, qp, block_loopback)
                    .and_then(|()| self.link(last, index))
                    .inspect_err(|_| self.overflow.release(index))
            }
        }
    }

    fn detach(&mut self, key: &GroupKey, qp: u32) -> Result {
        let Search::Found { index, previous } = self.search(key)? else {
            return Err(EINVAL);
        };
        self.entry.remove(qp)?;
        if self.entry.count() > 0 {
            return self.write(index);
        }

        match (previous, self.next()?) {
            (Some(previous), next) => {
                self.link(previous, next.unwrap_or(0))?;
                self.overflow.release(index);
            }
            // A chain starts in the hashed entry, so the next group moves up.
            (None, Some(next)) => {
                self.read(next)?;
                self.write(index)?;
                self.overflow.release(next);
            }
            (None, None) => {
                self.entry.set_gid([0; 16]);
                self.write(index)?;
            }
        }
        Ok(())
    }
}

#[pin_data]
pub(in crate::device) struct Multicast {
    #[pin]
    table: Mutex<GroupTable>,
}

impl Multicast {
    pub(in crate::device) fn new(commands: &Arc<Commands>, profile: &Profile) -> Result<Arc<Self>> {
        let index_bits = profile.log_multicast_entries;
        let buckets = 1 << (index_bits - 1);
        let numbering = Numbering {
            index_bits,
            number_bits: index_bits,
            first: buckets,
            reuse: Reuse::Late,
        };
        let table = GroupTable {
            commands: commands.clone(),
            mode: profile.steering,
            entry_size: profile.multicast_entry_size,
            buckets,
            overflow: NumberPool::new(numbering, zeroed_words)?,
            entry: GroupEntry::boxed()?,
            firmware_members: KVec::new(),
        };
        Arc::pin_init(pin_init!(Self { table <- new_mutex!(table) }), GFP_KERNEL)
    }

    /// Attaches or detaches QPs of firmware's own. Attaching a member again changes nothing.
    pub(in crate::device) fn change_for_firmware(&self, request: &GroupEntry) -> Result {
        let (key, mut table) = (GroupKey::of(request), self.table.lock());
        match table.mode {
            mode if mode.has_rules() => return Err(EPERM),
            // Such a card takes Ethernet multicast to its QPs without the table.
            SteeringMode::Formula if key.protocol == ETHERNET => return Ok(()),
            _ => (),
        }
        request.members().try_for_each(|qp| {
            if request.detach() {
                table.detach(&key, qp)?;
                let members = &mut table.firmware_members;
                members.retain(|member| *member != (key.gid, qp));
                return Ok(());
            }
            table.firmware_members.reserve(1, GFP_KERNEL)?;
            match table.attach(&key, qp, false) {
                Err(error) if error == EEXIST => Ok(()),
                Ok(()) if key.protocol == ETHERNET => {
                    Ok(table.firmware_members.push_within_capacity((key.gid, qp))?)
                }
                result => result,
            }
        })
    }

    /// Adds the addresses of the Ethernet groups that firmware has joined on `port`.
    pub(super) fn list_firmware_groups(&self, port: u8, addresses: &mut KVec<Mac>) -> Result {
        for (gid, _) in &self.table.lock().firmware_members {
            if let (true, Some(mac)) = (multicast::ethernet_port(gid) == port, gid.last_chunk()) {
                addresses.push(*mac, GFP_KERNEL)?;
            }
        }
        Ok(())
    }

    /// Has the frames that come to `port` for `mac` go to `qp` too.
    pub(super) fn join_ethernet(
        self: &Arc<Self>,
        port: u8,
        mac: &Mac,
        qp: u32,
    ) -> Result<Membership> {
        let key = GroupKey {
            gid: multicast::ethernet_group(port, mac),
            protocol: ETHERNET,
        };
        self.join_group(key, qp, false)
    }

    /// `EEXIST` if `qp` is a member already.
    pub(in crate::device) fn join(
        self: &Arc<Self>,
        gid: &Mgid,
        qp: u32,
        block_loopback: bool,
    ) -> Result<Membership> {
        let key = GroupKey {
            gid: *gid,
            protocol: INFINIBAND,
        };
        self.join_group(key, qp, block_loopback)
    }

    fn join_group(
        self: &Arc<Self>,
        key: GroupKey,
        qp: u32,
        block_loopback: bool,
    ) -> Result<Membership> {
        self.table.lock().attach(&key, qp, block_loopback)?;
        Ok(Membership {
            multicast: self.clone(),
            key,
            qp,
        })
    }
}

/// A QP's place in a group. Drop it before the QP.
pub(in crate::device) struct Membership {
    multicast: Arc<Multicast>,
    key: GroupKey,
    qp: u32,
}

impl Membership {
    /// Gives the place to `qp` in one write, so that no packet is lost or comes twice.
    pub(super) fn hand_over(&mut self, qp: u32) -> Result {
        if qp != self.qp {
            let mut table = self.multicast.table.lock();
            let Search::Found { index, .. } = table.search(&self.key)? else {
                return Err(EINVAL);
            };
            table.entry.remove(self.qp)?;
            table.entry.add(qp, false, GroupEntry::SIZE)?;
            table.write(index)?;
            self.qp = qp;
        }
        Ok(())
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        let Self { key, qp, .. } = self;
        let mut table = self.multicast.table.lock();
        // The group's packets would go to the next QP with this number.
        if let Err(error) = table.detach(key, *qp) {
            let chip = table.commands.chip();
            chip.kill(fmt!(
                "QP {:#x} cannot leave a multicast group: {:?}",
                *qp,
                error
            ));
        }
    }
}
