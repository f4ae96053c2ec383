// SPDX-License-Identifier: GPL-2.0

//! Module parameters.
//!
//! Those of `module!` have no sysfs file, and cannot be corrected once parsed.

mod flag;
mod ignored;
mod number;
mod record;

pub(crate) use self::{
    flag::Flag,
    ignored::Ignored,
    number::{ArrayRecord, Number},
    record::to_array,
};

/// Tells the module loader and `modinfo` of a parameter.
macro_rules! declare {
    ($name:expr, $type:expr, $help:expr, $record:expr) => {
        const _: () = {
            const INFO: &str = concat!(
                "parmtype=",
                $name,
                ":",
                $type,
                "\0parm=",
                $name,
                ":",
                $help,
                "\0"
            );

            #[link_section = ".modinfo"]
            #[used(compiler)]
            static MODINFO: [u8; INFO.len()] = $crate::kernel_ext::parameter::to_array(INFO);

            #[link_section = "__param"]
            #[used(compiler)]
            static RECORD: ::kernel::module_param::KernelParam = $record;
        };
    };
}

/// Declares a static [`Number`] for each line, and `correct()` for all of them.
macro_rules! numbers {
    (@type) => { "int" };
    (@type $count:literal) => { "array of int" };

    ($(
        $item:ident $([$count:literal])?
            ($name:literal, $range:expr, default $default:literal
                $(, $option:ident $(($argument:expr))?)?):
            $help:literal;
    )*) => {
        $(
            #[doc = $help]
            static $item: $crate::kernel_ext::parameter::Number$(<$count>)? =
                $crate::kernel_ext::parameter::Number::new(
                    ::kernel::c_str!($name), $range, $default
                )$(.$option($($argument)?))?;

            const _: () = {
                static ARRAY: $crate::kernel_ext::parameter::ArrayRecord = $item.array_record();

                $crate::kernel_ext::parameter::declare!(
                    $name,
                    numbers!(@type $($count)?),
                    concat!($help, " (default ", $default, ")"),
                    $item.record(&ARRAY)
                );
            };
        )*

        /// Replaces each value that is out of range with its default.
        pub(crate) fn correct() {
            $($item.correct();)*
        }
    };
}

/// Declares a static [`Flag`] for each line.
macro_rules! flags {
    ($($item:ident($name:literal, default $default:literal): $help:literal;)*) => {$(
        #[doc = $help]
        static $item: $crate::kernel_ext::parameter::Flag =
            $crate::kernel_ext::parameter::Flag::new($default);

        $crate::kernel_ext::parameter::declare!(
            $name,
            "bool",
            concat!($help, " (default ", $default, ")"),
            $item.record(::kernel::c_str!($name))
        );
    )*};
}

/// Declares [`Ignored`] parameters, each with the reason.
macro_rules! without_effect {
    ($($reason:literal: $($name:literal),+;)*) => {$($(
        const _: () = {
            static IGNORED: $crate::kernel_ext::parameter::Ignored =
                $crate::kernel_ext::parameter::Ignored::new(::kernel::c_str!($name), $reason);

            $crate::kernel_ext::parameter::declare!(
                $name,
                "any",
                concat!("has no effect: ", $reason),
                IGNORED.record()
            );
        };
    )+)*};
}

pub(crate) use {declare, flags, numbers, without_effect};
