// SPDX-License-Identifier: GPL-2.0

//! The PTYS register: the link modes that a port has, offers and uses.

use crate::hw::{
    command::{Command, Opcode},
    layout::layout,
};
use kernel::num::Bounded;

layout! {
    /// The input and the reply of ACCESS_REG for PTYS. Each set of modes has a bit for each mode.
    #[doc(alias("mlx4_access_reg", "mlx4_ptys_reg"))]
    struct LinkModes[0x48] {
        #[doc(alias = "constant1")]
        operation_header: u16 = 0x00;
        status: u8 = 0x02[6:0];
        #[doc(alias = "reg_id")]
        register: u16 = 0x04;
        method: u8 = 0x06[6:0];
        #[doc(alias = "constant2")]
        class: u8 = 0x07;
        #[doc(alias = "len_const")]
        register_header: u16 = 0x10;

        #[doc(alias = "MLX4_PTYS_AN_DISABLE_ADMIN")]
        no_negotiation: bool = 0x14[30];
        #[doc(alias = "MLX4_PTYS_AN_DISABLE_CAP")]
        can_skip_negotiation: bool = 0x14[29];
        #[doc(alias = "local_port")]
        port: u8 = 0x15;
        #[doc(alias("proto_mask", "MLX4_PTYS_EN"))]
        ethernet: bool = 0x14[2];
        #[doc(alias = "eth_proto_cap")]
        supported: u32 = 0x20;
        #[doc(alias = "eth_proto_admin")]
        offered: u32 = 0x2c;
        #[doc(alias = "eth_proto_oper")]
        active: u32 = 0x38;
        #[doc(alias = "eth_proto_lp_adv")]
        offered_by_peer: u32 = 0x44;
    }
}

impl LinkModes {
    /// A request to read the register of `port`.
    pub(crate) fn query(port: u8) -> Self {
        *Self::default()
            .set_port(port)
            .set_ethernet(true)
            .with_header(Bounded::<u8, 7>::new::<1>())
    }

    /// A request to write these values.
    pub(crate) fn into_write(mut self) -> Self {
        *self.with_header(Bounded::<u8, 7>::new::<2>())
    }

    fn with_header(&mut self, method: Bounded<u8, 7>) -> &mut Self {
        const HEADER_SIZE: usize = 0x14;
        #[doc(alias = "MLX4_REG_ID_PTYS")]
        const PTYS: u16 = 0x5004;
        // Each header has a type above its length in words.
        const REGISTER_WORDS: u16 = (LinkModes::SIZE - HEADER_SIZE) as u16 / 4 + 1;

        self.0[..HEADER_SIZE].fill(0);
        self.set_operation_header((1 << 11) | 4)
            .set_register(PTYS)
            .set_method(method)
            .set_class(1)
            .set_register_header((3 << 12) | REGISTER_WORDS)
    }
}

pub(crate) fn access(request: &LinkModes) -> Command<'_, LinkModes> {
    Command::new(Opcode::AccessReg).mailbox(request.as_bytes())
}
