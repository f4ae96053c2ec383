// SPDX-License-Identifier: MIT OR Apache-2.0

//! The most recent commands, decoded for people.

use crate::bytes::Fields;
use crate::command::Command;
use crate::management::attribute_name;
use std::collections::VecDeque;

const TRACE_LINES: usize = 65536;

#[derive(Default)]
pub struct Trace {
    pub lines: VecDeque<String>,
}

fn detail(command: &Command) -> String {
    let inbox = &command.inbox;
    match command.name {
        _ if inbox.is_empty() => String::new(),
        "MAD_IFC" => format!(
            " method={:#x} attribute={} modifier={:#x}",
            inbox.byte(3),
            attribute_name(inbox),
            inbox.be32(20)
        ),
        "MAP_ICM" => format!(" icm={:#x}", inbox.be64(0)),
        "CONFIG_LINK_TABLE" => format!(
            " base={:#x} depth={} enable={}",
            inbox.be64(0),
            inbox.be32(8),
            inbox.byte(0xf) & 1
        ),
        "SW2HW_MPT" => format!(
            " flags={:#x} pd={:#x} start={:#x} length={:#x} mtt={:#x}",
            inbox.be32(0),
            inbox.be24(12),
            inbox.be64(16),
            inbox.be64(24),
            inbox.be64(44) / 8
        ),
        "SW2HW_CQ" => format!(
            " log_size={} uar={} eq={}",
            inbox.byte(12),
            inbox.be24(12),
            inbox.byte(23)
        ),
        "QP_FLOW_STEERING_ATTACH" => format!(
            " priority={:#x} type={} flags={:#x} port={} qp={:#x}",
            inbox.be16(0),
            inbox.byte(2),
            inbox.byte(3),
            inbox.byte(7),
            inbox.be24(8)
        ),
        "SW2HW_EQ" => format!(" log_size={} vector={}", inbox.byte(12), inbox.byte(23)),
        name if name.ends_with("_QP") => {
            format!(" optional={:#x} service={}", inbox.be32(0), inbox.byte(9))
        }
        _ => String::new(),
    }
}

impl Trace {
    pub fn add(&mut self, command: &Command, status: u8) {
        if self.lines.len() == TRACE_LINES {
            self.lines.pop_front();
        }
        self.lines.push_back(format!(
            "{} in={:#x} in_mod={:#x} op_mod={} status={status:#x}{}",
            command.name,
            command.input,
            command.in_modifier,
            command.op_modifier,
            detail(command)
        ));
    }
}
