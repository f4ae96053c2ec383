// SPDX-License-Identifier: MIT OR Apache-2.0

//! Drives the model in-process, as a driver would, on a clock that the tests control.

mod bring_up;
mod commands;
mod datagrams;
mod doorbells;
mod ethernet_classes;
mod ethernet_links;
mod ethernet_offloads;
mod ethernet_rings;
mod ethernet_steering;
mod faults;
mod late_firmware;
mod layers;
mod lifetimes;
mod management;
mod objects;
mod ordering;
mod port_types;
mod prefetch;
mod profiles;
mod protection;
mod queues;
mod random_input;
mod reliable;
mod rig;
mod sequences;
mod steering_rules;
mod tuning;
