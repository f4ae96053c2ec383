// SPDX-License-Identifier: MIT OR Apache-2.0

//! The table of commands, and the checks that all of them share.

use super::{Command, Failure, Outcome, Reply, Stage, Status};
use crate::card::Card;
use crate::violation::Checked;

pub(super) const MAILBOX_SIZE: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Inbox {
    No,
    Yes,
    /// Read if its address is not zero.
    Optional,
}

pub struct Spec {
    opcode: u16,
    pub name: &'static str,
    stages: &'static [Stage],
    inbox: Inbox,
    run: fn(&mut Card, &Command) -> Outcome,
}

const ALWAYS: &[Stage] = &[Stage::Boot, Stage::Started, Stage::Open];
const BOOT: &[Stage] = &[Stage::Boot];
const NOT_OPEN: &[Stage] = &[Stage::Boot, Stage::Started];
const STARTED: &[Stage] = &[Stage::Started];
const RUNNING: &[Stage] = &[Stage::Started, Stage::Open];
const OPEN: &[Stage] = &[Stage::Open];

macro_rules! commands {
    ($($opcode:literal $name:literal $stages:ident $inbox:ident $run:ident;)+) => {
        &[$(Spec { opcode: $opcode, name: $name, stages: $stages, inbox: Inbox::$inbox, run: Card::$run }),+]
    };
}

static COMMANDS: &[Spec] = commands! {
    0x003 "QUERY_DEV_CAP"     RUNNING  No       query_dev_cap;
    0x004 "QUERY_FW"          ALWAYS   No       query_fw;
    0x006 "QUERY_ADAPTER"     RUNNING  No       query_adapter;
    0x007 "INIT_HCA"          STARTED  Yes      init_hca;
    0x008 "CLOSE_HCA"         OPEN     No       close_hca_command;
    0x009 "INIT_PORT"         OPEN     No       init_port;
    0x00a "CLOSE_PORT"        OPEN     No       close_port;
    0x00b "QUERY_HCA"         RUNNING  No       query_hca;
    0x00c "SET_PORT"          OPEN     Yes      set_port;
    0x00d "SW2HW_MPT"         OPEN     Yes      sw2hw_mpt;
    0x00e "QUERY_MPT"         OPEN     No       query_mpt;
    0x00f "HW2SW_MPT"         OPEN     No       hw2sw_mpt;
    0x012 "MAP_EQ"            OPEN     No       map_eq;
    0x013 "SW2HW_EQ"          OPEN     Yes      sw2hw_eq;
    0x014 "HW2SW_EQ"          OPEN     No       hw2sw_eq;
    0x015 "QUERY_EQ"          OPEN     No       query_eq;
    0x016 "SW2HW_CQ"          OPEN     Yes      sw2hw_cq;
    0x017 "HW2SW_CQ"          OPEN     No       hw2sw_cq;
    0x018 "QUERY_CQ"          OPEN     No       query_cq;
    0x019 "RST2INIT_QP"       OPEN     Yes      rst2init_qp;
    0x01a "INIT2RTR_QP"       OPEN     Yes      init2rtr_qp;
    0x01b "RTR2RTS_QP"        OPEN     Yes      rtr2rts_qp;
    0x01c "RTS2RTS_QP"        OPEN     Yes      rts2rts_qp;
    0x01d "SQERR2RTS_QP"      OPEN     Yes      sqerr2rts_qp;
    0x01e "2ERR_QP"           OPEN     Optional any2err_qp;
    0x01f "RTS2SQD_QP"        OPEN     Optional rts2sqd_qp;
    0x020 "SQD2RTS_QP"        OPEN     Yes      sqd2rts_qp;
    0x021 "2RST_QP"           OPEN     No       any2rst_qp;
    0x022 "QUERY_QP"          OPEN     No       query_qp;
    0x023 "CONF_SPECIAL_QP"   OPEN     No       conf_special_qp;
    0x024 "MAD_IFC"           OPEN     Yes      mad_ifc;
    0x025 "READ_MCG"          OPEN     No       read_mcg;
    0x026 "WRITE_MCG"         OPEN     Yes      write_mcg;
    0x027 "MGID_HASH"         OPEN     Yes      mgid_hash;
    0x02c "MODIFY_CQ"         OPEN     Yes      modify_cq;
    0x02d "INIT2INIT_QP"      OPEN     Yes      init2init_qp;
    0x02f "SYNC_TPT"          OPEN     No       sync_tpt;
    0x030 "DIAG_RPRT"         OPEN     No       diag_rprt;
    0x031 "NOP"               RUNNING  No       nop;
    0x034 "MOD_STAT_CFG"      RUNNING  Optional mod_stat_cfg;
    0x035 "SW2HW_SRQ"         OPEN     Yes      sw2hw_srq;
    0x036 "HW2SW_SRQ"         OPEN     No       hw2sw_srq;
    0x037 "QUERY_SRQ"         OPEN     No       query_srq;
    0x038 "SQD2SQD_QP"        OPEN     Yes      sqd2sqd_qp;
    0x03a "CONFIG_DEV"        RUNNING  Optional config_dev;
    0x040 "ARM_SRQ"           OPEN     No       arm_srq;
    0x043 "QUERY_PORT"        RUNNING  No       query_port;
    0x04d "SENSE_PORT"        RUNNING  No       sense_port;
    0x054 "QUERY_IF_STAT"     OPEN     No       query_if_stat;
    0x056 "QUERY_FUNC"        RUNNING  No       query_func;
    0x059 "GET_OP_REQ"        OPEN     No       get_op_req;
    0x05a "SET_NODE"          OPEN     Yes      set_node;
    0x0b0 "WRITE_LINK_ENTRY"  OPEN     No       write_link_entry;
    0x0b1 "QUERY_LINK_CAP"    OPEN     No       query_link_cap;
    0x0b2 "CONFIG_LINK_TABLE" OPEN     Yes      config_link_table;
    0x0b4 "READ_LINK_ENTRY"   OPEN     No       read_link_entry;
    0x203 "MAD_DEMUX"         OPEN     Optional mad_demux;
    0xff6 "RUN_FW"            BOOT     No       run_fw;
    0xff9 "UNMAP_ICM"         RUNNING  No       unmap_icm;
    0xffa "MAP_ICM"           RUNNING  Yes      map_icm;
    0xffb "UNMAP_ICM_AUX"     STARTED  No       unmap_icm_aux;
    0xffc "MAP_ICM_AUX"       STARTED  Yes      map_icm_aux;
    0xffd "SET_ICM_SIZE"      STARTED  No       set_icm_size;
    0xffe "UNMAP_FA"          NOT_OPEN No       unmap_fa;
    0xfff "MAP_FA"            BOOT     Yes      map_fa;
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

impl Card {
    /// Runs a command, and returns its status and its immediate result.
    pub(super) fn execute(&mut self, command: &mut Command) -> (u8, Option<u64>) {
        match self.try_execute(command) {
            Ok(immediate) => (0, immediate),
            Err(Failure::Refused(status)) => (status as u8, None),
            Err(Failure::Violated(mut violation)) => {
                let status = Status::from(violation.rule);
                violation.detail = format!(
                    "{} {:#x}: {}",
                    command.name(),
                    command.in_modifier,
                    violation.detail
                );
                self.violate(violation);
                (status as u8, None)
            }
        }
    }

    fn try_execute(&mut self, command: &mut Command) -> Result<Option<u64>, Failure> {
        self.check_claimed()?;
        let opcode = command.opcode;
        let spec = command
            .spec
            .ok_or_else(|| violation!(UnknownCommand, "opcode {opcode:#x}"))?;
        let stage = self.firmware.stage;
        require!(
            spec.stages.contains(&stage),
            CommandState,
            "not allowed in firmware state {stage:?}"
        );

        if spec.inbox == Inbox::Yes || (spec.inbox == Inbox::Optional && command.input != 0) {
            self.check_mailbox(command.input)?;
            command.inbox = vec![0; MAILBOX_SIZE as usize];
            self.dma.read(command.input, &mut command.inbox)?;
        }
        match (spec.run)(self, command)? {
            Reply::Done => Ok(None),
            Reply::Immediate(value) => Ok(Some(value)),
            Reply::Mailbox(mut outbox) => {
                self.check_mailbox(command.output)?;
                self.faults.patch_reply(spec.name, &mut outbox);
                self.dma.write(command.output, &outbox)?;
                Ok(None)
            }
        }
    }

    fn check_mailbox(&self, address: u64) -> Result<(), Failure> {
        require!(
            self.config.is_bus_master(),
            DmaAddress,
            "mailbox with bus mastering off"
        );
        Ok(self
            .dma
            .check("mailbox", address, MAILBOX_SIZE, MAILBOX_SIZE)?)
    }

    pub(super) fn check_late_firmware(&self) -> Checked {
        require!(
            self.profile.late_firmware,
            UnknownCommand,
            "this firmware lacks the command"
        );
        Ok(())
    }

    fn nop(&mut self, _: &Command) -> Outcome {
        Ok(Reply::Done)
    }
}

impl Command {
    /// The reply of a command that destroys an object: its last context, unless that is declined.
    pub fn final_context(&self, context: &[u8]) -> Reply {
        match self.op_modifier {
            0 => Reply::Mailbox(context.to_vec()),
            _ => Reply::Done,
        }
    }
}
