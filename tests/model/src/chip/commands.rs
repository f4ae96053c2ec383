// SPDX-License-Identifier: MIT OR Apache-2.0

//! The table of commands, and the checks that all of them share.

use super::{Chip, Stage};
use crate::command::{Command, Failure, Outcome, Reply, Status};
use crate::violation::Checked;

pub(super) const MAILBOX_SIZE: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Inbox {
    No,
    Yes,
    /// Read if its address is not zero.
    Optional,
    /// Likewise, but other opcode modifiers than 0 take an immediate value.
    Varies,
}

pub struct Spec {
    opcode: u16,
    pub name: &'static str,
    stages: &'static [Stage],
    inbox: Inbox,
    run: fn(&mut Chip, &Command) -> Outcome,
}

const ALWAYS: &[Stage] = &[Stage::Boot, Stage::Started, Stage::Open];
const BOOT: &[Stage] = &[Stage::Boot];
const NOT_OPEN: &[Stage] = &[Stage::Boot, Stage::Started];
const STARTED: &[Stage] = &[Stage::Started];
const RUNNING: &[Stage] = &[Stage::Started, Stage::Open];
const OPEN: &[Stage] = &[Stage::Open];

macro_rules! commands {
    ($($opcode:literal $name:literal $stages:ident $inbox:ident $($run:ident).+;)+) => {
        &[$(Spec { opcode: $opcode, name: $name, stages: $stages, inbox: Inbox::$inbox, run: |chip, command| chip.$($run).+(command) }),+]
    };
}

static COMMANDS: &[Spec] = commands! {
    0x003 "QUERY_DEV_CAP"     RUNNING  No       query_dev_cap;
    0x004 "QUERY_FW"          ALWAYS   No       query_fw;
    0x006 "QUERY_ADAPTER"     RUNNING  No       query_adapter;
    0x007 "INIT_HCA"          STARTED  Yes      init_hca;
    0x008 "CLOSE_HCA"         OPEN     No       close_hca_command;
    0x009 "INIT_PORT"         OPEN     No       engine.ports.init_port;
    0x00a "CLOSE_PORT"        OPEN     No       engine.ports.close_port;
    0x00b "QUERY_HCA"         RUNNING  No       query_hca;
    0x00c "SET_PORT"          OPEN     Yes      set_port;
    0x00d "SW2HW_MPT"         OPEN     Yes      engine.queues.memory.sw2hw_mpt;
    0x00e "QUERY_MPT"         OPEN     No       engine.queues.memory.query_mpt;
    0x00f "HW2SW_MPT"         OPEN     No       engine.queues.memory.hw2sw_mpt;
    0x012 "MAP_EQ"            OPEN     No       engine.queues.map_eq;
    0x013 "SW2HW_EQ"          OPEN     Yes      engine.queues.sw2hw_eq;
    0x014 "HW2SW_EQ"          OPEN     No       engine.queues.hw2sw_eq;
    0x015 "QUERY_EQ"          OPEN     No       engine.queues.query_eq;
    0x016 "SW2HW_CQ"          OPEN     Yes      engine.queues.sw2hw_cq;
    0x017 "HW2SW_CQ"          OPEN     No       engine.queues.hw2sw_cq;
    0x018 "QUERY_CQ"          OPEN     No       engine.queues.query_cq;
    0x019 "RST2INIT_QP"       OPEN     Yes      engine.rst2init_qp;
    0x01a "INIT2RTR_QP"       OPEN     Yes      engine.init2rtr_qp;
    0x01b "RTR2RTS_QP"        OPEN     Yes      engine.rtr2rts_qp;
    0x01c "RTS2RTS_QP"        OPEN     Yes      engine.rts2rts_qp;
    0x01d "SQERR2RTS_QP"      OPEN     Yes      engine.sqerr2rts_qp;
    0x01e "2ERR_QP"           OPEN     Optional engine.any2err_qp;
    0x01f "RTS2SQD_QP"        OPEN     Optional engine.rts2sqd_qp;
    0x020 "SQD2RTS_QP"        OPEN     Yes      engine.sqd2rts_qp;
    0x021 "2RST_QP"           OPEN     No       any2rst_qp;
    0x022 "QUERY_QP"          OPEN     No       engine.query_qp;
    0x023 "CONF_SPECIAL_QP"   OPEN     No       engine.conf_special_qp;
    0x024 "MAD_IFC"           OPEN     Yes      mad_ifc;
    0x025 "READ_MCG"          OPEN     No       engine.queues.read_mcg;
    0x026 "WRITE_MCG"         OPEN     Yes      engine.queues.write_mcg;
    0x027 "MGID_HASH"         OPEN     Yes      engine.queues.mgid_hash;
    0x02c "MODIFY_CQ"         OPEN     Yes      engine.queues.modify_cq;
    0x02d "INIT2INIT_QP"      OPEN     Yes      engine.init2init_qp;
    0x02f "SYNC_TPT"          OPEN     No       engine.queues.memory.sync_tpt;
    0x030 "DIAG_RPRT"         OPEN     No       engine.diag_rprt;
    0x031 "NOP"               RUNNING  No       nop;
    0x034 "MOD_STAT_CFG"      RUNNING  Varies   mod_stat_cfg;
    0x035 "SW2HW_SRQ"         OPEN     Yes      engine.queues.sw2hw_srq;
    0x036 "HW2SW_SRQ"         OPEN     No       engine.queues.hw2sw_srq;
    0x037 "QUERY_SRQ"         OPEN     No       engine.queues.query_srq;
    0x038 "SQD2SQD_QP"        OPEN     Yes      engine.sqd2sqd_qp;
    0x03a "CONFIG_DEV"        RUNNING  Optional config_dev;
    0x03b "ACCESS_REG"        OPEN     Yes      engine.ports.access_reg;
    0x040 "ARM_SRQ"           OPEN     No       engine.queues.arm_srq;
    0x043 "QUERY_PORT"        RUNNING  No       query_port;
    0x047 "SET_VLAN_FLTR"     OPEN     Yes      engine.ports.set_vlan_fltr;
    0x048 "SET_MCAST_FLTR"    OPEN     No       engine.ports.set_mcast_fltr;
    0x049 "DUMP_ETH_STATS"    OPEN     No       engine.ports.dump_eth_stats;
    0x04d "SENSE_PORT"        RUNNING  No       sense_port;
    0x050 "HW_HEALTH_CHECK"   OPEN     No       nop;
    0x054 "QUERY_IF_STAT"     OPEN     No       engine.query_if_stat;
    0x056 "QUERY_FUNC"        RUNNING  No       query_func;
    0x059 "GET_OP_REQ"        OPEN     No       get_op_req;
    0x05a "SET_NODE"          OPEN     Yes      engine.ports.set_node;
    0x05c "VIRT_PORT_MAP"     OPEN     No       virt_port_map;
    0x061 "UPDATE_QP"         OPEN     Yes      engine.update_qp;
    0x064 "FLOW_STEERING_IB_UC_QP_RANGE" OPEN No  engine.set_steered_qps;
    0x065 "QP_FLOW_STEERING_ATTACH"      OPEN Yes engine.attach_rule;
    0x066 "QP_FLOW_STEERING_DETACH"      OPEN No  engine.detach_rule;
    0x068 "CONGESTION_CTRL"   OPEN     Optional engine.ports.congestion_control;
    0x0b0 "WRITE_LINK_ENTRY"  OPEN     No       doorbells.link_table.write_link_entry;
    0x0b1 "QUERY_LINK_CAP"    OPEN     No       doorbells.link_table.query_link_cap;
    0x0b2 "CONFIG_LINK_TABLE" OPEN     Yes      config_link_table;
    0x0b4 "READ_LINK_ENTRY"   OPEN     No       doorbells.link_table.read_link_entry;
    0x203 "MAD_DEMUX"         OPEN     Optional mad_demux;
    0xff6 "RUN_FW"            BOOT     No       run_fw;
    0xff9 "UNMAP_ICM"         RUNNING  No       unmap_icm;
    0xffa "MAP_ICM"           RUNNING  Yes      engine.queues.memory.map_icm;
    0xffb "UNMAP_ICM_AUX"     STARTED  No       engine.queues.memory.unmap_icm_aux;
    0xffc "MAP_ICM_AUX"       STARTED  Yes      engine.queues.memory.map_icm_aux;
    0xffd "SET_ICM_SIZE"      STARTED  No       engine.queues.memory.set_icm_size;
    0xffe "UNMAP_FA"          NOT_OPEN No       unmap_fa;
    0xfff "MAP_FA"            BOOT     Yes      engine.queues.memory.map_fa;
};

pub fn find(opcode: u16) -> Option<&'static Spec> {
    COMMANDS.iter().find(|spec| spec.opcode == opcode)
}

/// The table's own copy of a command's name.
pub fn command_named(name: &str) -> Option<&'static str> {
    COMMANDS
        .iter()
        .map(|spec| spec.name)
        .find(|known| *known == name)
}

/// What follows a context is reserved, and `mlx4_alloc_cmd_mailbox` zeroes it.
fn check_padding(command: &Command) -> Checked {
    let size = match command.name {
        "SW2HW_MPT" | "SW2HW_EQ" | "SW2HW_CQ" | "MODIFY_CQ" => 64,
        "SW2HW_SRQ" => 48,
        "UPDATE_QP" => 280,
        "SET_VLAN_FLTR" => 512,
        name if name.ends_with("_QP") => 256,
        _ => return Ok(()),
    };
    require!(
        command.inbox.iter().skip(size).all(|byte| *byte == 0),
        BadParameter,
        "the mailbox is not zero after its {size} bytes"
    );
    Ok(())
}

impl Chip {
    /// Runs a command, and returns its status and its immediate result.
    pub(super) fn execute(&mut self, command: &mut Command, claim: Checked) -> (u8, Option<u64>) {
        let result = self.try_execute(command, claim);
        self.engine.deliver_notices();
        match result {
            Ok(immediate) => (0, immediate),
            Err(Failure::Refused(status)) => (status as u8, None),
            Err(Failure::Violated(mut violation)) => {
                let status = Status::from(violation.rule);
                violation.detail = format!(
                    "{} {:#x}: {}",
                    command.name, command.in_modifier, violation.detail
                );
                self.board.journal.violate(violation);
                (status as u8, None)
            }
        }
    }

    fn try_execute(
        &mut self,
        command: &mut Command,
        claim: Checked,
    ) -> Result<Option<u64>, Failure> {
        claim?;
        let opcode = command.opcode;
        let spec = find(opcode).ok_or_else(|| violation!(UnknownCommand, "opcode {opcode:#x}"))?;
        let stage = self.stage;
        require!(
            spec.stages.contains(&stage),
            CommandState,
            "not allowed in firmware state {stage:?}"
        );

        let has_inbox = match spec.inbox {
            Inbox::No => false,
            Inbox::Yes => true,
            Inbox::Optional => command.input != 0,
            Inbox::Varies => command.input != 0 && command.op_modifier == 0,
        };
        if has_inbox {
            self.check_mailbox(command.input)?;
            command.inbox = vec![0; MAILBOX_SIZE as usize];
            self.board.bus.read(command.input, &mut command.inbox)?;
        }
        check_padding(command)?;
        self.check_order(command)?;
        match (spec.run)(self, command)? {
            Reply::Done => Ok(None),
            Reply::Immediate(value) => Ok(Some(value)),
            Reply::Mailbox(mut outbox) => {
                self.check_mailbox(command.output)?;
                self.faults.patch_reply(spec.name, &mut outbox);
                self.board.bus.write(command.output, &outbox)?;
                Ok(None)
            }
        }
    }

    fn check_mailbox(&self, address: u64) -> Result<(), Failure> {
        require!(
            self.board.bus.is_master(),
            DmaAddress,
            "mailbox with bus mastering off"
        );
        Ok(self
            .board
            .bus
            .check("mailbox", address, MAILBOX_SIZE, MAILBOX_SIZE)?)
    }

    pub(super) fn check_late_firmware(&self) -> Checked {
        require!(
            self.board.profile.late_firmware,
            UnknownCommand,
            "this firmware lacks the command"
        );
        Ok(())
    }

    fn any2rst_qp(&mut self, command: &Command) -> Outcome {
        // Its owner may have been killed in the middle of a BlueFlame write.
        if let Some(qp) = self.engine.qp(command.qp_number()) {
            self.doorbells.blueflame.abandon(qp.uar(), qp.number);
            if qp.is_ethernet() {
                self.doorbells.blueflame.release_register(qp.number);
            }
        }
        self.engine.any2rst_qp(command)
    }

    fn set_port(&mut self, command: &Command) -> Outcome {
        const VXLAN: u32 = 0xb;
        require!(
            (command.op_modifier, command.in_modifier >> 8) != (1, VXLAN)
                || self.engine.queues.memory.layout.managed_steering.is_some(),
            CommandState,
            "VXLAN offload without device-managed steering"
        );
        let reply = self.engine.ports.set_port(command)?;
        self.engine.check_roce_entries()?;
        Ok(reply)
    }

    fn mad_ifc(&mut self, command: &Command) -> Outcome {
        self.engine.ports.mad_ifc(command, &mut self.faults.changes)
    }

    fn config_link_table(&mut self, command: &Command) -> Outcome {
        self.doorbells
            .config_link_table(&mut self.engine.queues.memory, command)
    }

    fn nop(&mut self, _: &Command) -> Outcome {
        Ok(Reply::Done)
    }
}
